"""Uses the transcript to refine the kinds of sound, and the sound to filter the transcript."""

import re
from collections.abc import Sequence
from math import ceil

import numpy as np

from pipelines.stream_clips.detection.kinds import SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from resources.speech.cues import SpeechCue

# A line that comes back within a song's length is a refrain. Short ones come back in talk too.
_REFRAIN_WITHIN_MS = (10_000, 150_000)
_REFRAIN_LETTERS = 12
_REFRAIN_SIMILARITY = 0.6
_REFRAIN_ODDS = 4
# Cues that lie further back than this many are not compared, however densely they are timed.
_MAX_COMPARED = 100
# Whisper times its cues loosely, so one second of likely voice confirms a cue.
_MIN_VOICE = 0.5
_WIDE_LETTER = re.compile("[\u3040-\u9fff\uac00-\ud7af]")


def with_refrains(kinds: Floats, cues: Sequence[SpeechCue]) -> Floats:
    """Return `kinds` with repeated lines shifted from talk towards singing.

    Words never turn music into voice, since Whisper invents words over music.
    """
    odds = np.ones(len(kinds), np.float32)
    for cue in _refrains(cues):
        odds[_seconds_of(cue)] = _REFRAIN_ODDS
    singing, talk = kinds[:, SINGING], kinds[:, TALK]
    shifted = kinds.copy()
    shifted[:, TALK] = (singing + talk) * talk / (singing * odds + talk + 1e-9)
    shifted[:, SINGING] = singing + talk - shifted[:, TALK]
    return shifted


def lyric_variety(cues: Sequence[SpeechCue], kinds: Floats, start: int, end: int) -> int:
    """Estimate how many letters are sung from `start` to `end`, counting repeats once."""
    trigrams: set[str] = set()
    for cue in cues:
        if start * 1000 <= cue.start_ms < end * 1000:
            during = kinds[_seconds_of(cue)].mean(axis=0)
            if during.argmax() == SINGING:
                trigrams |= _trigrams(cue.text)
    return len(trigrams)


def voiced_cues(cues: Sequence[SpeechCue], kinds: Floats) -> list[SpeechCue]:
    """Keep the cues during which somebody sings or talks, and those beyond `kinds`."""
    voice = kinds[:, SINGING] + kinds[:, TALK]
    during = (voice[_seconds_of(cue)] for cue in cues)
    return [
        cue
        for cue, probabilities in zip(cues, during, strict=True)
        if not len(probabilities) or probabilities.max() >= _MIN_VOICE
    ]


def _seconds_of(cue: SpeechCue) -> slice:
    first = max(cue.start_ms // 1000, 0)
    return slice(first, max(ceil(cue.end_ms / 1000), first + 1))


def _refrains(cues: Sequence[SpeechCue]) -> set[SpeechCue]:
    soonest, latest = _REFRAIN_WITHIN_MS
    refrains: set[SpeechCue] = set()
    recent: list[tuple[SpeechCue, set[str]]] = []
    for cue in sorted(cues, key=lambda cue: cue.start_ms):
        if line := _trigrams(cue.text):
            for earlier, other in recent:
                similarity = len(line & other) / max(len(line), len(other))
                apart_ms = cue.start_ms - earlier.start_ms
                if similarity >= _REFRAIN_SIMILARITY and soonest <= apart_ms <= latest:
                    refrains |= {earlier, cue}
            recent = [*recent[-_MAX_COMPARED:], (cue, line)]
    return refrains


def _trigrams(text: str) -> set[str]:
    """Return a line's letter trigrams, which survive a misheard word. A short line has none."""
    # A Chinese, Japanese or Korean character says about as much as two letters.
    letters = _WIDE_LETTER.sub(r"\g<0>\g<0>", re.sub(r"[\W_]", "", text.casefold()))
    if len(letters) < _REFRAIN_LETTERS:
        return set()
    return {letters[at : at + 3] for at in range(len(letters) - 2)}
