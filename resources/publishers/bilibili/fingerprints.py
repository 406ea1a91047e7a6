"""Telling whether a file is one that was uploaded before, whatever it is called by now."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from resources.errors import WorkError

_SAMPLES = 16
_SAMPLE_BYTES = 2**16


def keys_of(paths: Iterable[Path]) -> tuple[str, ...]:
    """Equal files get different keys, because one upload can be only one part."""
    seen: Counter[str] = Counter()
    keys = []
    for fingerprint in map(_fingerprint, paths):
        seen[fingerprint] += 1
        keys.append(f"{fingerprint}-{seen[fingerprint]}")
    return tuple(keys)


def _fingerprint(path: Path) -> str:
    """Samples, because it is taken again after every pause, and another cut changes them all."""
    if not path.is_file() or not (size := path.stat().st_size):
        raise WorkError("clip_missing", f"{path} is gone or empty. Cut the songs again.")
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(_SAMPLES + 1):
            file.seek(max(size - _SAMPLE_BYTES, 0) * sample // _SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
