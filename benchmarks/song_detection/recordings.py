"""Recordings with known songs, made of artists and speakers that the weights were not fitted on."""

import json
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.song_detection.casts import CASTS, Cast
from benchmarks.song_detection.sources import SHARED, Samples, decoded, noise, trimmed, unpacked
from resources.media.pcm import RATE

BENCH = SHARED / "tools/stream_bench.py"
ROOM_NOISE_DB = -42
HOUR = 3600 * RATE
# Whisper transcribes verses from these tracks of drascula-music, so they are no background music.
SUNG_TRACKS = ("track1", "track2", "track30")


def recordings(part: str, cache: Path) -> Iterator[Path]:
    """Pcm files, each with a `.truth.json` beside it. They are built once."""
    cast = CASTS[part]
    with_songs = {"standard": _standard, "loose": _loose} if cast.song else {}
    for name, build in {**with_songs, "songless": _songless}.items():
        clean = cache / f"{part}-{name}.pcm"
        if not clean.exists():
            build(cast, clean)
        yield clean
        if name in with_songs:
            yield _with_room_noise(clean)


def _standard(cast: Cast, out: Path) -> None:
    """As `stream_bench.py` builds it."""
    folder = out.with_suffix(".cast")
    shutil.rmtree(folder, ignore_errors=True)
    for kind in ("song", "speech", "instrumental"):
        (folder / kind).mkdir(parents=True)
        for file in cast.files(kind, out.parent):
            (folder / kind / file.name).symlink_to(file.resolve())
    video, count = out.with_suffix(".flv"), str(cast.rounds * len(cast.song))
    subprocess.run([sys.executable, BENCH, "build", folder, video, "--songs", count], check=True)
    decoded([video], out)


def _loose(cast: Cast, out: Path) -> None:
    """Levels and gaps vary, music runs up to songs and on after them, and a song is at each end."""
    chatter = _Chatter(cast, out.parent)
    songs = cast.files("song", out.parent) * cast.rounds
    gaps = ("talk bed", "pause", "bed talk", "talk bed talk", "bed")
    pieces: list[Samples] = []
    truth = []
    for number, song in enumerate(songs):
        for kind in gaps[(number - 1) % len(gaps)].split() if number else ():
            pieces.append(chatter.piece(kind))
        start = sum(map(len, pieces))
        pieces.append(chatter.levelled(trimmed(chatter.load(song)), -26, -16))
        edges = (1000 * at // RATE for at in (start, start + len(pieces[-1])))
        truth.append({"source": song.stem, **dict(zip(("start_ms", "end_ms"), edges, strict=True))})
    _save(np.concatenate(pieces), truth, out)


def _songless(cast: Cast, out: Path) -> None:
    chatter = _Chatter(cast, out.parent)
    pieces: list[Samples] = []
    while sum(map(len, pieces)) < HOUR:
        pieces += [chatter.piece(kind) for kind in ("talk", "track", "talk", "bed")]
    _save(np.concatenate(pieces)[:HOUR], [], out)


def _with_room_noise(clean: Path) -> Path:
    out = clean.with_stem(f"{clean.stem}-noisy")
    if not out.exists():
        samples = decoded([], clean)
        room = noise(len(samples), np.random.default_rng(0))
        truth = json.loads(clean.with_suffix(".truth.json").read_text())["songs"]
        _save(samples + room * 10 ** (ROOM_NOISE_DB / 20) / room.std(), truth, out)
    return out


class _Chatter:
    """What goes on between songs."""

    def __init__(self, cast: Cast, cache: Path) -> None:
        self.rng, self.cache = random.Random(0), cache
        tracks = [f for f in unpacked(cast.package, "**/*.ogg", cache) if f.stat().st_size > 1e6]
        tracks = [track for track in tracks if track.stem not in SUNG_TRACKS]
        self.music = cast.files("instrumental", cache) * 2 + self.rng.sample(tracks, 8)
        self.speech = cast.files("speech", cache)

    def load(self, file: Path) -> Samples:
        return decoded([file], self.cache / "decoded" / file.stem)

    def levelled(self, samples: Samples, lowest_db: float, highest_db: float) -> Samples:
        gain = 10 ** (self.rng.uniform(lowest_db, highest_db) / 20) / float(samples.std())
        return samples * gain

    def piece(self, kind: str) -> Samples:
        music = self.load(self.rng.choice(self.music))
        if kind == "pause":
            return np.zeros(int(self.rng.uniform(1, 4) * RATE), np.float32)
        if kind == "track":
            return self.levelled(music[: 150 * RATE], -30, -18)
        if kind == "bed":
            return self.levelled(music[: self.rng.randint(20, 60) * RATE], -34, -22)
        voice = self.levelled(self.load(self.rng.choice(self.speech))[: 60 * RATE], -26, -20)
        if self.rng.random() < 0.3:
            return voice
        return voice + self.levelled(np.resize(music, len(voice)), -42, -28)


def _save(samples: Samples, songs: list[dict[str, object]], out: Path) -> None:
    out.with_suffix(".truth.json").write_text(json.dumps({"songs": songs}))
    (np.clip(samples, -1, 1) * 32767).astype("<i2").tofile(out)
