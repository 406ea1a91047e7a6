"""Short scenes of singing, talk, music and room noise, varied at random, with known labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.song_detection.sources import Samples, Sources, noise, trimmed
from benchmarks.song_detection.sung_speech import sung
from pipelines.stream_clips.detection.kinds import MUSIC, QUIET, SINGING, TALK
from resources.media.pcm import RATE

UNKNOWN = -1

# Shorter than the encoder's window, so that it cannot label a second by its surroundings alone.
SCENE_S = (6, 26)
PIECE_S = (25, 90)
# The intro and outro of a song without line timing are left out.
UNTIMED_MARGIN_S = 20


@dataclass(frozen=True)
class Scene:
    """One label for each second."""

    samples: Samples
    labels: NDArray[np.int64]


class Stage:
    """Makes scenes from the sources. The same seed gives the same scenes."""

    def __init__(self, sources: Sources, seed: int) -> None:
        self.sources = sources
        self.rng = np.random.default_rng(seed)

    def scene(self) -> Scene:
        shares = {
            self._song: 0.17,
            self._sung_speech: 0.17,
            self._a_cappella: 0.03,
            self._talk: 0.36,
            self._music: 0.24,
            self._silence: 0.03,
        }
        make = list(shares)[self.rng.choice(len(shares), p=list(shares.values()))]
        scene = make(int(self.rng.integers(*SCENE_S)))
        level = self.rng.uniform(-36, -14)
        samples = _at(self._in_a_room(scene.samples, chance=0.15), level)
        if self.rng.random() < 0.5:
            samples += _at(noise(len(samples), self.rng), level - self.rng.uniform(12, 40))
        return Scene(samples, scene.labels)

    def medley(self, pieces: int) -> Scene:
        """Pieces of music one after another. The label is 1 where one gives way to the next."""
        parts, joins, length = [], [], 0
        for _ in range(pieces):
            piece = _at(self._piece(), self.rng.uniform(-32, -16))
            gap = int(self.rng.uniform(0.2, 4) * RATE) if self.rng.random() < 0.5 else 0
            parts += [piece, np.zeros(gap, np.float32)]
            length += len(piece) + gap
            joins.append((round((length - gap) / RATE), round(length / RATE)))
        samples = np.concatenate(parts)[: length // RATE * RATE]
        samples += _at(noise(len(samples), self.rng), self.rng.uniform(-75, -38))
        labels = np.zeros(length // RATE, np.int64)
        for end, start in joins:
            labels[end - 3 : start + 3] = UNKNOWN
            labels[end : start + 1] = 1
        return Scene(samples, labels)

    def _piece(self) -> Samples:
        """The start or the end of a track, with what happens inside one: a voice, a full stop."""
        songs = [song.samples for song in self.sources.songs] + [self.sources.a_cappella]
        pool = songs if self.rng.random() < 0.2 else self.sources.tracks
        track = trimmed(pool[self.rng.integers(len(pool))])
        speed = np.exp(self.rng.uniform(-0.15, 0.15))
        seconds = min(int(self.rng.integers(*PIECE_S)), int(len(track) / speed / RATE))
        start = len(track) - int(seconds * speed * RATE) if self.rng.random() < 0.5 else 0
        piece = _at(_played(track[start:], speed, seconds), 0)
        if self.rng.random() < 0.2:
            voice = _at(self._in_a_room(self._speech(seconds), chance=0.5), 0)
            return voice + _at(piece, self.rng.uniform(-35, -3))
        if self.rng.random() < 0.3:
            voice = _at(self._speech(seconds // 2), self.rng.uniform(-3, 12))
            piece[self.rng.integers(len(piece) - len(voice)) :][: len(voice)] += voice
        if self.rng.random() < 0.3:
            stop = int(self.rng.uniform(0.2, 0.8) * len(piece))
            piece[stop:][: int(self.rng.uniform(0.3, 2) * RATE)] *= self.rng.uniform(0, 0.1)
        return piece

    def _song(self, seconds: int) -> Scene:
        song = self.sources.songs[self.rng.integers(len(self.sources.songs))]
        speed = np.exp(self.rng.uniform(-0.25, 0.33))
        length = len(song.samples) / RATE
        margin = 0 if song.lines else UNTIMED_MARGIN_S
        start = self.rng.uniform(margin, length - margin - seconds * speed)
        samples = _played(song.samples[int(start * RATE) :], speed, seconds)
        if self.rng.random() < 0.4:
            samples = _at(samples, 0) + _at(self._music(seconds).samples, self.rng.uniform(-14, -3))
        times = start + speed * np.arange(seconds * 10).reshape(seconds, 10) / 10
        lines = song.lines or [(0, length)]
        share = np.mean(np.any([(a <= times) & (times < b) for a, b in lines], axis=0), axis=1)
        return Scene(samples, np.select([share > 0.5, share == 0], [SINGING, MUSIC], UNKNOWN))

    def _sung_speech(self, seconds: int) -> Scene:
        voice = np.resize(sung(self._speech(seconds * 2 // 3), self.rng), seconds * RATE)
        return self._performed(voice, SINGING, chance=0.85, backing_db=(-10, 4))

    def _a_cappella(self, seconds: int) -> Scene:
        voice = self._excerpt(self.sources.a_cappella, seconds, np.exp(self.rng.uniform(-0.2, 0.5)))
        return self._performed(voice, SINGING, chance=0.6, backing_db=(-12, 3))

    def _talk(self, seconds: int) -> Scene:
        voice = _at(self._speech(seconds), 0)
        if self.rng.random() < 0.25:
            voice += _at(self._speech(seconds), self.rng.uniform(-12, 0))
        if self.rng.random() < 0.3:
            pause = self.rng.integers(seconds) * RATE
            voice[pause : pause + self.rng.integers(1, 5) * RATE] = 0
        return self._performed(voice, TALK, chance=0.7, backing_db=(-22, 3))

    def _music(self, seconds: int) -> Scene:
        track = self.sources.tracks[self.rng.integers(len(self.sources.tracks))]
        samples = self._excerpt(track, seconds, np.exp(self.rng.uniform(-0.2, 0.2)))
        return Scene(samples, np.where(_sounding(samples, -30), MUSIC, UNKNOWN))

    def _silence(self, seconds: int) -> Scene:
        return Scene(np.zeros(seconds * RATE, np.float32), np.full(seconds, QUIET))

    def _performed(
        self, voice: Samples, label: int, chance: float, backing_db: tuple[float, float]
    ) -> Scene:
        """A voice, by `chance` over music."""
        seconds, rest = len(voice) // RATE, QUIET
        samples = _at(self._in_a_room(voice, chance=0.5), 0)
        if self.rng.random() < chance:
            samples += _at(self._music(seconds).samples, self.rng.uniform(*backing_db))
            rest = MUSIC
        loud, faint = _sounding(voice, -12), _sounding(voice, -35)
        return Scene(samples, np.select([loud, faint], [label, UNKNOWN], rest))

    def _speech(self, seconds: int) -> Samples:
        voice = self.sources.voices[self.rng.integers(len(self.sources.voices))]
        return self._excerpt(voice, seconds, np.exp(self.rng.uniform(-0.2, 0.25)))

    def _excerpt(self, source: Samples, seconds: int, speed: float) -> Samples:
        needed = int(seconds * speed * RATE) + 2
        start = self.rng.integers(max(len(source) - needed, 1))
        return _played(np.resize(source[start : start + needed], needed), speed, seconds)

    def _in_a_room(self, samples: Samples, chance: float) -> Samples:
        """Through a random equaliser and, by `chance`, with reverberation."""
        size = 1 << len(samples).bit_length()
        octaves = np.log2(np.fft.rfftfreq(size, 1 / RATE) + 60)
        decibels = np.interp(octaves, np.linspace(6, 13, 6), self.rng.normal(0, 4, 6))
        spectrum = np.fft.rfft(samples, size) * np.exp(decibels / 8.686)
        if self.rng.random() < chance:
            decay = np.exp(-np.arange(RATE) / RATE * 7 / self.rng.uniform(0.2, 1.2))
            echo = self.rng.normal(size=RATE) * decay
            echo *= self.rng.uniform(0.2, 1.5) / np.linalg.norm(echo)
            spectrum *= 1 + np.fft.rfft(echo, size)
        return np.fft.irfft(spectrum)[: len(samples)].astype(np.float32)


def _played(samples: Samples, speed: float, seconds: int) -> Samples:
    """Faster is also higher, which makes another singer of the same one."""
    places = np.arange(seconds * RATE) * speed
    used = samples[: int(places[-1]) + 2]
    played: Samples = np.interp(places, np.arange(len(used)), used).astype(np.float32)
    return played


def _at(samples: Samples, decibels: float) -> Samples:
    scaled: Samples = samples * np.float32(10 ** (decibels / 20) / (np.std(samples) + 1e-9))
    return scaled


def _sounding(samples: Samples, decibels: float) -> NDArray[np.bool_]:
    """The seconds that are louder than `decibels` below the whole."""
    loud: NDArray[np.bool_] = _at(samples, 0).reshape(-1, RATE).std(axis=1) > 10 ** (decibels / 20)
    return loud
