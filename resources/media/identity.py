"""Identify a recording by its content, without reading all of it."""

import hashlib
import os
from pathlib import Path

from resources.media.errors import unreadable

# Stored ids come from here, so the recipe can never change.
_BLOCKS = 128
_BLOCK_BYTES = 64 * 1024


def content_id(path: Path) -> str:
    """A digest of the size and of evenly spread blocks, which cover a file of up to 8 MiB whole."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(size.to_bytes(8, "big"))
            for block in range(_BLOCKS):
                file.seek(max(size - _BLOCK_BYTES, 0) * block // (_BLOCKS - 1))
                digest.update(file.read(_BLOCK_BYTES))
    except OSError as error:
        raise unreadable(path, error) from None
    return digest.hexdigest()
