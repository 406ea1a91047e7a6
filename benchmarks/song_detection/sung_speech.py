"""Speech made into singing, because few sung recordings have a licence that allows fitting.

Vowels are stretched to the length of notes, and the pitch is replaced by a melody.
"""

import numpy as np
import parselmouth  # type: ignore[import-not-found]
from parselmouth.praat import call  # type: ignore[import-not-found]

from benchmarks.song_detection.sources import Samples
from resources.media.pcm import RATE

STEP_S = 0.01
SCALE = (-5, -3, -1, 0, 2, 4, 5, 7, 9, 11, 12)
LONGEST_SYLLABLE_STEPS = 22
SHORTEST_VOWEL_STEPS = 6


def sung(speech: Samples, rng: np.random.Generator) -> Samples:
    sound = parselmouth.Sound(speech.astype(np.float64), RATE)
    pitch = sound.to_pitch(STEP_S)
    hertz, times = pitch.selected_array["frequency"], pitch.xs()
    if not hertz.any():
        return np.zeros_like(speech)
    tonic = min(np.median(hertz[hertz > 0]) * rng.uniform(1.0, 1.6), 330)
    beat, vibrato = rng.uniform(0.16, 0.4), rng.uniform(0, 0.5)
    melody = call("Create PitchTier", "melody", 0, sound.duration)
    lengths = call("Create DurationTier", "lengths", 0, sound.duration)
    degree = SCALE.index(0)
    for first, last in _vowels(hertz > 0):
        start, end = times[first], times[last]
        note_s = beat * rng.choice([1, 2, 3, 5], p=[0.55, 0.27, 0.1, 0.08])
        stretch = float(np.clip(note_s / (end - start), 1, 8))
        for time, factor in (
            (start, 1),
            (start + 0.015, stretch),
            (end - 0.015, stretch),
            (end, 1),
        ):
            call(lengths, "Add point", time, factor)
        degree = int(np.clip(degree + rng.integers(-2, 3), 0, len(SCALE) - 1))
        for into in np.arange(0.03, (end - start) * stretch, 0.04):
            scoop = -np.exp(-into / 0.05)
            waver = vibrato * min(into * 2, 1) * np.sin(2 * np.pi * 5.5 * into)
            semitones = SCALE[degree] + scoop + waver + rng.normal(0, 0.08)
            call(melody, "Add point", start + into / stretch, tonic * 2 ** (semitones / 12))
    manipulation = call(sound, "To Manipulation", STEP_S, 75, 600)
    call([melody, manipulation], "Replace pitch tier")
    call([lengths, manipulation], "Replace duration tier")
    result: Samples = call(manipulation, "Get resynthesis (overlap-add)").values[0]
    return result.astype(np.float32)


def _vowels(voiced: np.ndarray) -> list[tuple[int, int]]:
    """First and last step of each voiced run, with long runs cut into syllables."""
    runs = np.flatnonzero(np.diff(voiced, prepend=False, append=False)).reshape(-1, 2)
    return [
        (int(steps[0]), int(steps[-1]))
        for start, end in runs
        if end - start >= SHORTEST_VOWEL_STEPS
        for steps in np.array_split(range(start, end), 1 + (end - start) // LONGEST_SYLLABLE_STEPS)
    ]
