"""What the transcript adds to the sound, and which of its cues the sound denies."""

import re
from collections.abc import Sequence
from math import ceil

import numpy as np

from pipelines.stream_clips.detection.kinds import SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from resources.speech.cues import Cue

# A line that comes back within a song's length is a refrain. Short ones come back in talk too.
_REFRAIN_WITHIN_MS = (10_000, 150_000)
_REFRAIN_LETTERS = 12
_REFRAIN_LIKENESS = 0.6
_REFRAIN_ODDS = 4
# Cues that lie further back than this many are not compared, however densely they are timed.
_MOST_COMPARED = 100
# Whisper times its cues loosely, so one second of likely voice bears a cue out.
_LEAST_VOICE = 0.5
_WIDE_LETTER = re.compile("[\u3040-\u9fff\uac00-\ud7af]")


def with_words(kinds: Floats, cues: Sequence[Cue]) -> Floats:
    """`kinds`, with a voice that repeats its lines leaning from talk to singing.

    Words never make a voice of music, since Whisper invents them there.
    """
    odds = np.ones(len(kinds), np.float32)
    for cue in _refrains(cues):
        odds[_seconds_of(cue)] = _REFRAIN_ODDS
    singing, talk = kinds[:, SINGING], kinds[:, TALK]
    leaning = kinds.copy()
    leaning[:, TALK] = (singing + talk) * talk / (singing * odds + talk + 1e-9)
    leaning[:, SINGING] = singing + talk - leaning[:, TALK]
    return leaning


def lyric_variety(cues: Sequence[Cue], kinds: Floats, start: int, end: int) -> int:
    """About how many letters are sung from `start` to `end`, with repeated lines counted once."""
    fragments: set[str] = set()
    for cue in cues:
        if start * 1000 <= cue.start_ms < end * 1000:
            during = kinds[_seconds_of(cue)].mean(axis=0)
            if during.argmax() == SINGING:
                fragments |= _fragments(cue.text)
    return len(fragments)


def voiced(cues: Sequence[Cue], kinds: Floats) -> list[Cue]:
    """The cues during which somebody sings or talks, and any that `kinds` does not reach."""
    voice = kinds[:, SINGING] + kinds[:, TALK]
    during = (voice[_seconds_of(cue)] for cue in cues)
    return [
        cue
        for cue, chances in zip(cues, during, strict=True)
        if not len(chances) or chances.max() >= _LEAST_VOICE
    ]


def _seconds_of(cue: Cue) -> slice:
    first = max(cue.start_ms // 1000, 0)
    return slice(first, max(ceil(cue.end_ms / 1000), first + 1))


def _refrains(cues: Sequence[Cue]) -> set[Cue]:
    soonest, latest = _REFRAIN_WITHIN_MS
    refrains: set[Cue] = set()
    recent: list[tuple[Cue, set[str]]] = []
    for cue in sorted(cues, key=lambda cue: cue.start_ms):
        if line := _fragments(cue.text):
            for earlier, other in recent:
                likeness = len(line & other) / max(len(line), len(other))
                apart_ms = cue.start_ms - earlier.start_ms
                if likeness >= _REFRAIN_LIKENESS and soonest <= apart_ms <= latest:
                    refrains |= {earlier, cue}
            recent = [*recent[-_MOST_COMPARED:], (cue, line)]
    return refrains


def _fragments(text: str) -> set[str]:
    """Overlapping runs of letters, which survive a misheard word. None for a short line."""
    # A Chinese, Japanese or Korean character says about as much as two letters.
    letters = _WIDE_LETTER.sub(r"\g<0>\g<0>", re.sub(r"[\W_]", "", text.casefold()))
    if len(letters) < _REFRAIN_LETTERS:
        return set()
    return {letters[at : at + 3] for at in range(len(letters) - 2)}
