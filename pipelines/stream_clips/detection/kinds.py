"""Classifies each second as singing, talk, music or quiet, by its sound and the transcript."""

import re
from collections.abc import Sequence
from math import ceil
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.network import Floats, load_network
from pipelines.stream_clips.detection.texture import Texture, mean_over, runs_of, sliding_windows
from pipelines.stream_clips.songs import Sound, Stretch
from resources.speech.cues import SpeechCue

KINDS: tuple[Sound, ...] = get_args(Sound)
SINGING, TALK, MUSIC, QUIET = map(KINDS.index, ("singing", "talk", "music", "quiet"))

_BLOCK_S = 1024

_RAP_WINDOW_S = 5
# Each pair runs from the value where a sign of rap is absent to the one where it is clear.
_BEAT = (0.15, 0.27)
_LEVEL_SPREAD_DB = (3.5, 2.0)
# The backing may drop out for a few bars while the rap continues.
_DROP_S = 15
# Talk over very loud music looks the same, so rap is never as certain as singing.
_MAX_RAP_PROBABILITY = 0.65

# Smoothing keeps a breath between two phrases from becoming a stretch.
_SMOOTHING_S = 3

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


def classify_seconds(sound: NDArray[np.floating]) -> Floats:
    """Return a row for each second, with the probability of each of `KINDS`."""
    kinds = np.empty((len(sound), len(KINDS)), np.float32)
    for start in range(0, len(sound), _BLOCK_S):
        lead = min(start, 1)
        rows = with_neighbours(sound[start - lead : start + _BLOCK_S + 1])[lead:][:_BLOCK_S]
        kinds[start : start + _BLOCK_S] = load_network("kinds").probabilities(rows)
    return kinds


def with_neighbours(sound: NDArray[np.floating]) -> Floats:
    """Blend each second with its neighbours, since one second may hold only a syllable."""
    rows = np.nan_to_num(sound.astype(np.float32), posinf=0, neginf=0)
    return 0.25 * rows + 0.75 * mean_over(rows, -1, 2)


def with_rap(kinds: Floats, texture: Texture) -> Floats:
    """Return `kinds` with rap counted as singing, since the encoder hears it as talk.

    Talk stands out from its background and ignores the beat. Rap is mixed into its backing, so its
    level hardly varies, and it falls on the beat, so its attacks repeat.
    """
    beat = mean_over(texture.rhythm, -_RAP_WINDOW_S, _RAP_WINDOW_S).max(axis=1)
    levels = texture.loudness.mean(axis=1)
    spread = sliding_windows(levels, -_RAP_WINDOW_S, _RAP_WINDOW_S).std(axis=1)
    signs = _ramp(beat, *_BEAT) * _ramp(spread, *_LEVEL_SPREAD_DB)
    lasting = mean_over(signs * kinds[:, TALK], -_RAP_WINDOW_S, _RAP_WINDOW_S)
    before, after = sliding_windows(lasting, -_DROP_S, 0), sliding_windows(lasting, 0, _DROP_S)
    amid_rap = np.minimum(before.max(axis=1), after.max(axis=1))
    rapped = kinds[:, TALK] * _MAX_RAP_PROBABILITY * np.maximum(signs, amid_rap)
    counted = kinds.copy()
    counted[:, SINGING] += rapped
    counted[:, TALK] -= rapped
    return counted


def _ramp(values: Floats, none: float, full: float) -> Floats:
    return ((values - none) / (full - none)).clip(0, 1)


def build_timeline(kinds: Floats, duration_ms: int) -> tuple[Stretch, ...]:
    likeliest = np.argmax(mean_over(kinds, -_SMOOTHING_S, _SMOOTHING_S + 1), axis=1)
    return tuple(
        Stretch(start_ms=at * 1000, end_ms=min(end * 1000, duration_ms), sound=KINDS[likeliest[at]])
        for at, end in runs_of(likeliest)
    )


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
