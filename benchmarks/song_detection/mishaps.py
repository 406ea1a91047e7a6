"""Recordings with a real stream's mishaps: records, false starts, talk over openings and holes."""

import csv
import json
import random
import runpy
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.song_detection.casts import AUDIO, HARD_CASTS, HardCast
from benchmarks.song_detection.recordings import BENCH
from benchmarks.song_detection.sources import Samples, decoded, noise, trimmed
from resources.media.pcm import RATE, wav

# A stretch of sound, and the name of the song that it is, if any.
Scene = tuple[Samples, str | None]

SONGS_PER_RECORDING = 5


def recording(part: str, layout: str, seed: int, cache: Path) -> Path:
    """Return a Pcm file with a `.truth.json` beside it. It is built once."""
    out = cache / f"{part}-{layout}-{seed}.pcm"
    if not out.exists():
        folder = _cast_folder(HARD_CASTS[part], cache / f"{part}.hard-cast")
        scenes = _hard(folder, seed) if layout == "hard" else _Varied(folder, seed).scenes()
        _save(list(scenes), out)
    return out


def _cast_folder(cast: HardCast, folder: Path) -> Path:
    """Lay the cast out as `stream_bench.py` reads it."""
    if (folder / "song/japanese_backed.wav").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    for kind in ("song", "speech", "instrumental"):
        (folder / kind).mkdir(parents=True)
        for file in cast.files(kind, folder.parent):
            (folder / kind / file.name).symlink_to(file.resolve())
    with (AUDIO / "japanese/phrases.tsv").open(encoding="utf-8") as table:
        phrases = list(csv.DictReader(table, delimiter="\t"))[cast.japanese]
    spoken, sung = [], []
    for phrase in phrases:
        start, end = (float(phrase[f"singing_{edge}_s"]) for edge in ("starts", "ends"))
        speech, song = (
            _load(AUDIO / f"japanese/{phrase['phrase']}_{kind}.flac", folder.parent)
            for kind in ("speech", "song")
        )
        spoken.append(speech)
        sung.append(song[int((start - 0.3) * RATE) : int((end + 0.4) * RATE)])
    voice = _at(np.concatenate(sung), -20)
    backing = _load(cast.backing_file(folder.parent), folder.parent)
    # The phrases in another order make another song.
    over = np.pad(_at(np.concatenate(sung[::-1]), -20), (12 * RATE, 8 * RATE))
    backed = over + _faded(_at(np.resize(trimmed(backing), len(over)), -24), 0, 3)
    (folder / "speech/japanese.wav").write_bytes(wav(_bytes(np.concatenate(spoken)), RATE))
    (folder / "song/japanese_a_cappella.wav").write_bytes(wav(_bytes(voice), RATE))
    (folder / "song/japanese_backed.wav").write_bytes(wav(_bytes(backed), RATE))
    return folder


def _hard(folder: Path, seed: int) -> Iterator[Scene]:
    """The scenes of `stream_bench.py build-hard`, without its picture and its AAC."""
    bench = runpy.run_path(str(BENCH))
    command = ["ffmpeg", "-v", "error", *bench["PCM"], "-i", "-", "-ar", str(RATE), "-f", "s16le"]
    for sound, song in bench["hard_scenes"](folder, seed):
        resampled = subprocess.check_output([*command, "-"], input=sound)
        yield np.frombuffer(resampled, "<i2") / np.float32(32768), song and song.stem


class _Varied:
    """The same mishaps and holes, at random lengths, levels and places, in a room with noise."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.rng, self.folder = random.Random(seed), folder
        self.level = self.rng.uniform(-26, -18)
        self.room = noise(4 * RATE, np.random.default_rng(seed))

    def scenes(self) -> Iterator[Scene]:
        *songs, waiting, ending = self.rng.sample(self.files("song"), SONGS_PER_RECORDING + 2)
        mishaps = ["restart", "covered", "quiet", "hole", "back to back", "none"]
        self.rng.shuffle(mishaps)
        if opens_with_record := self.rng.random() < 0.7:
            yield self.record(waiting), None
        for number, (file, mishap) in enumerate(zip(songs, mishaps, strict=False)):
            if (number and mishap != "back to back") or (not number and opens_with_record):
                yield self.talk(self.rng.uniform(12, 45)), None
            yield from self.performance(file, mishap)
        yield self.talk(self.rng.uniform(12, 30)), None
        if self.rng.random() < 0.7:
            yield self.record(ending), None

    def performance(self, file: Path, mishap: str) -> Iterator[Scene]:
        uniform = self.rng.uniform
        song = _at(trimmed(self.load(file)), self.level + uniform(-3, 3))
        if mishap == "restart":
            attempt = song[: int(min(uniform(12, 60), len(song) / RATE / 2) * RATE)]
            yield self.in_room(_faded(attempt, 0, uniform(0.1, 1.5)) * uniform(0.8, 1.2)), None
            yield self.talk(uniform(2, 15), chance_of_music=0), None
        elif mishap == "covered":
            voice, at = self.talk(uniform(4, 14), chance_of_music=0), int(uniform(0, 2) * RATE)
            song[at : at + len(voice)] += voice
        elif mishap == "quiet":
            echoes = (np.pad(song, (ms * RATE // 1000, 0))[: len(song)] for ms in (45, 110, 260))
            song = _at(song + sum(uniform(0.2, 0.5) * e for e in echoes), self.level - 9)
        song = self.in_room(song)
        if mishap == "hole":
            song[int(uniform(0.2, 0.6) * len(song)) :][: int(uniform(2, 20) * RATE)] = 0
        yield song, file.stem

    def record(self, file: Path) -> Samples:
        track = _at(trimmed(self.load(file)), self.level - self.rng.uniform(2, 12))
        start = self.rng.choice([0, self.rng.randrange(len(track) // 2)])
        part = track[start:][: int(self.rng.uniform(40, 130) * RATE)]
        return self.in_room(_faded(part, 0, self.rng.uniform(0.1, 4)))

    def talk(self, seconds: float, chance_of_music: float = 0.7) -> Samples:
        voice = _at(self.excerpt("speech", seconds), self.level + self.rng.uniform(-4, 2))
        if self.rng.random() < chance_of_music:
            music = _at(self.excerpt("instrumental", seconds), self.level - self.rng.uniform(8, 20))
            voice += _faded(music, 0.5, self.rng.uniform(0.1, 2))
        pause = np.zeros(int(self.rng.uniform(0, 1.5) * RATE), np.float32)
        return self.in_room(np.concatenate([voice, pause]))

    def excerpt(self, kind: str, seconds: float) -> Samples:
        source = self.load(self.rng.choice(self.files(kind)))
        return np.resize(np.roll(source, self.rng.randrange(len(source))), int(seconds * RATE))

    def in_room(self, samples: Samples) -> Samples:
        return samples + np.resize(_at(self.room, self.level - 35), len(samples))

    def files(self, kind: str) -> list[Path]:
        return sorted((self.folder / kind).iterdir())

    def load(self, file: Path) -> Samples:
        return _load(file, self.folder if file.stem.startswith("japanese") else self.folder.parent)


def _load(file: Path, cache: Path) -> Samples:
    return decoded([file], cache / "decoded" / file.stem)


def _at(samples: Samples, decibels: float) -> Samples:
    scaled: Samples = samples * np.float32(10 ** (decibels / 20) / (samples.std() + 1e-9))
    return scaled


def _faded(samples: Samples, in_s: float, out_s: float) -> Samples:
    seconds = np.arange(1, len(samples) + 1) / RATE
    gain = np.minimum(seconds / (in_s + 1e-6), seconds[::-1] / out_s).clip(0, 1)
    faded: Samples = (samples * gain).astype(np.float32)
    return faded


def _bytes(samples: Samples) -> bytes:
    return (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()


def _save(scenes: list[Scene], out: Path) -> None:
    ends = (np.cumsum([len(samples) for samples, _ in scenes]) * 1000 // RATE).tolist()
    songs = [
        {"source": name, "start_ms": start, "end_ms": end}
        for (_, name), start, end in zip(scenes, [0, *ends], ends, strict=False)
        if name
    ]
    out.with_suffix(".truth.json").write_text(json.dumps({"songs": songs, "scene_ends_ms": ends}))
    out.write_bytes(_bytes(np.concatenate([samples for samples, _ in scenes])))
