"""Short, stable content hashes."""

import hashlib
import json


def digest(*parts: object, length: int = 12) -> str:
    """Hash JSON values. Stored ids come from here, so the recipe can never change."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]
