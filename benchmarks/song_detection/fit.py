"""Fit the song detector's two networks, and write them beside its code.

python -m benchmarks.song_detection.fit CACHE_FOLDER

Needs Debian's apt-get, ffmpeg, and `pip install praat-parselmouth`.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.song_detection.scenes import Scene, Stage
from benchmarks.song_detection.sources import gather
from benchmarks.song_detection.training import train
from pipelines.stream_clips.detection.kinds import with_neighbours
from pipelines.stream_clips.detection.network import Floats, Network, weights_file
from pipelines.stream_clips.detection.texture import contrasts, measure_texture
from resources.media.pcm import Pcm
from resources.speech import listen

REELS, SCENES_PER_REEL = 10, 60
MEDLEYS, PIECES_PER_MEDLEY = 80, 15

Examples = tuple[Floats, NDArray[np.int64]]

_sources = cache(gather)


def reel(folder: Path, seed: int) -> Examples:
    stage = Stage(_sources(folder), seed)
    scenes = [stage.scene() for _ in range(SCENES_PER_REEL)]
    labels = np.concatenate([scene.labels for scene in scenes])
    return with_neighbours(listen(_written(scenes, folder))), labels


def medley(folder: Path, seed: int) -> Examples:
    scene = Stage(_sources(folder), seed).medley(PIECES_PER_MEDLEY)
    return contrasts(measure_texture(_written([scene], folder))), scene.labels


def examples(make: Callable[[Path, int], Examples], count: int, folder: Path) -> Examples:
    """Each seed's examples are made once."""
    files = [folder / f"{make.__name__}-{seed}.npz" for seed in range(count)]
    for seed, file in enumerate(files):
        if not file.exists():
            np.savez(file, *make(folder, seed))
    rows, labels = zip(*(np.load(file).values() for file in files), strict=True)
    return np.concatenate(rows), np.concatenate(labels)


def _written(scenes: list[Scene], folder: Path) -> Pcm:
    samples = np.concatenate([scene.samples for scene in scenes])
    (samples.clip(-1, 1) * 32767).astype("<i2").tofile(folder / "scenes.pcm")
    return Pcm(folder / "scenes.pcm")


def ship(name: str, network: Network) -> None:
    np.savez(weights_file(name), hidden=network.hidden, output=network.output)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    kinds = examples(reel, REELS, folder)
    ship("kinds", train(*kinds, units=32, steps=3000, dropout=0.4, decay=0.01))
    breaks = examples(medley, MEDLEYS, folder)
    ship("breaks", train(*breaks, units=24, steps=30_000, dropout=0, decay=2e-4))


if __name__ == "__main__":
    main()
