"""Narrowing thousands of songs to the few that share rare runs of letters with a transcript."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_RUN = 6
_HASH_BITS = 22
_LENGTH = 12


class Shortlist:
    def __init__(self, sounds: Sequence[str]) -> None:
        runs = [_runs(sound) for sound in sounds]
        self._sizes = np.array([len(each) for each in runs])
        self._runs = np.concatenate(runs)
        self._owners = np.repeat(np.arange(len(runs), dtype=np.int32), self._sizes)

    def nearest(self, sound: str) -> list[int]:
        """Places in `sounds`, the likeliest first."""
        is_heard = np.zeros(1 << _HASH_BITS, dtype=bool)
        is_heard[_runs(sound)] = True
        shared = is_heard[self._runs]
        _, which, songs_with = np.unique(
            self._runs[shared], return_inverse=True, return_counts=True
        )
        rarity = np.log1p(len(self._sizes) / songs_with)[which]
        # A long text shares more by chance.
        scores = np.bincount(self._owners[shared], rarity, len(self._sizes)) / np.sqrt(
            self._sizes + 1
        )
        return [int(at) for at in np.argsort(-scores, kind="stable")[:_LENGTH] if scores[at]]


def _runs(sound: str) -> NDArray[np.uint32]:
    """A hash of each distinct run of letters."""
    letters = np.frombuffer(sound.encode("utf-32-le"), dtype="<u4")
    hashes = np.zeros(max(len(letters) - _RUN + 1, 0), dtype=np.uint32)
    for offset in range(_RUN):
        hashes = (hashes + letters[offset : offset + len(hashes)]) * np.uint32(0x9E3779B1)
    return np.unique(hashes >> np.uint32(32 - _HASH_BITS))
