"""Fingerprint files, to recognise one that was already uploaded even after a rename."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from resources.errors import WorkError

_SAMPLES = 16
_SAMPLE_BYTES = 2**16


def keys_of(paths: Iterable[Path]) -> tuple[str, ...]:
    """Return a key per file. Equal files get different keys, as each part needs its own upload."""
    seen: Counter[str] = Counter()
    keys = []
    for fingerprint in map(_fingerprint, paths):
        seen[fingerprint] += 1
        keys.append(f"{fingerprint}-{seen[fingerprint]}")
    return tuple(keys)


def _fingerprint(path: Path) -> str:
    """Hash samples of the file. This runs after every pause, and a new cut changes them all."""
    if not path.is_file() or not (size := path.stat().st_size):
        raise WorkError("clip_missing", f"{path} is gone or empty. Cut the songs again.")
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(_SAMPLES + 1):
            file.seek(max(size - _SAMPLE_BYTES, 0) * sample // _SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
