"""How near the aligner puts the starts of lines to the times that people gave them.

python -m benchmarks.alignment AUDIO {tuning,held-out} [--model NAME] [--cases CASE...]

AUDIO holds `song/NAME.lines.csv` beside each song, `instrumental/`, and `japanese/phrases.tsv`
beside the sung phrases. The phrases are joined into one song, over a backing track.
"""

import argparse
import csv
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from resources.alignment import Line, LineTime, LyricsNotHeard
from resources.alignment.listener import Model
from resources.alignment.search import align_sound
from resources.media.containers import probe
from resources.media.pcm import RATE, Pcm
from resources.media.sound import extract_sound
from resources.progress import ignore_progress
from resources.speech.models import folder_of

SPLITS = {
    "tuning": {
        "de_bonne_humeur": "fr",
        "fantasma": "es",
        "furry_old_lobster": "en",
        "mr_fancy_pants": "en",
        "heaven_cant_wait": "en",
    },
    "held-out": {
        "seculaire": "fr",
        "te_amo": "es",
        "monkey_shines": "en",
        "not_about_you": "en",
        "on_the_run": "en",
    },
}
PHRASES = {"tuning": slice(10), "held-out": slice(10, None)}

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Song:
    """`starts` are the true times in seconds, and None for a line that is not sung."""

    name: str
    language: str
    samples: Samples
    lines: Sequence[Line]
    starts: Sequence[float | None]


def read_sound(path: Path) -> Samples:
    with tempfile.TemporaryDirectory() as folder:
        audio = extract_sound(probe(path), Path(folder, "sound.pcm"))
        return audio.read(0, audio.duration_ms)


def timed(name: str, language: str, samples: Samples, rows: list[tuple[str, float, float]]) -> Song:
    lines = [Line(text=t, start_ms=round(a * 1000), end_ms=round(b * 1000)) for t, a, b in rows]
    return Song(name, language, samples, lines, [start for _, start, _ in rows])


def songs(audio: Path, split: str) -> Iterator[Song]:
    for name, language in SPLITS[split].items():
        with (audio / "song" / f"{name}.lines.csv").open(encoding="utf-8") as file:
            rows = [(text, float(a), float(b)) for a, b, text in list(csv.reader(file))[1:]]
        (path,) = (p for p in (audio / "song").glob(f"{name}.*") if p.suffix in (".mp3", ".ogg"))
        yield timed(name, language, read_sound(path), rows)
    yield japanese(audio, split)


def japanese(audio: Path, split: str) -> Song:
    """Join the phrases, with a backing 6 dB below them. Their lyrics are in kana alone."""
    with (audio / "japanese" / "phrases.tsv").open(encoding="utf-8") as file:
        phrases = list(csv.reader(file, delimiter="\t"))[1:][PHRASES[split]]
    parts, rows, at = [], [], 0.0
    for name, start, end, kana in phrases:
        parts.append(read_sound(audio / "japanese" / f"{name}_song.flac"))
        rows.append((kana, at + float(start), at + float(end)))
        at += len(parts[-1]) / RATE
    voice = np.concatenate(parts)
    backing = np.resize(read_sound(audio / "instrumental" / "vibe_ace.ogg"), len(voice))
    return timed("japanese", "ja", voice + backing * voice.std() / backing.std() / 2, rows)


def plain(song: Song) -> Song:
    return replace(song, lines=[Line(text=line.text) for line in song.lines])


def shifted(song: Song) -> Song:
    """Give the file another offset and tempo, by the song's name, and only starts as in an LRC."""
    random = np.random.default_rng(list(song.name.encode()))
    tempo, offset_ms = random.uniform(0.9, 1.1), random.uniform(2_000, 20_000)
    lines = [
        Line(text=line.text, start_ms=round((line.start_ms or 0) * tempo + offset_ms))
        for line in song.lines
    ]
    return replace(song, lines=lines)


def spliced(song: Song, first: int, stop: int, inserted: Samples) -> Song:
    """Replace the audio from the start of line `first` to that of line `stop`."""
    since, until = (((song.lines[at].start_ms or 0) - 100) / 1000 for at in (first, stop))
    samples = [song.samples[: round(since * RATE)], inserted, song.samples[round(until * RATE) :]]
    moved = len(inserted) / RATE - (until - since)
    later = [start and start + moved for start in song.starts[stop:]]
    starts = [*song.starts[:first], *[None] * (stop - first), *later]
    return replace(song, samples=np.concatenate(samples), starts=starts)


def without_verse(song: Song) -> Song:
    """Cut out a sixth of the lines, a third of the way in."""
    first = len(song.lines) // 3
    return spliced(song, first, first + max(len(song.lines) // 6, 2), np.empty(0, np.float32))


def with_interlude(song: Song, music: Samples) -> Song:
    """Add 17 s of music to the longest pause of the song's middle half."""
    lines, count = song.lines, len(song.lines)
    middle = range(count // 4, 3 * count // 4)
    at = max(middle, key=lambda at: (lines[at].start_ms or 0) - (lines[at - 1].end_ms or 0))
    return spliced(song, at, at, music[: 17 * RATE] * song.samples.std() / music.std())


def aligned(song: Song, model: Model) -> tuple[Sequence[LineTime | None] | None, float]:
    """Return the times, or None for a refusal, and the CPU seconds that they took."""
    with tempfile.TemporaryDirectory() as folder:
        audio = Pcm(Path(folder, "sound.pcm"))
        (song.samples.clip(-1, 1) * 32767).astype("<i2").tofile(audio.path)
        began = time.process_time()
        try:
            times = align_sound(audio, song.lines, song.language, model, ignore_progress).lines
        except LyricsNotHeard:
            times = None
        return times, time.process_time() - began


def count(song: Song, times: Sequence[LineTime | None] | None) -> Counter[str]:
    counts = Counter(songs=1, refused=int(times is None))
    for true, found in zip(song.starts, times or [None] * len(song.starts), strict=True):
        if true is None:
            counts.update({"unsung": 1, "unsung shown": int(found is not None)})
            continue
        error = abs(found.start_ms / 1000 - true) if found else np.inf
        counts.update({"sung": 1, "in 0.5 s": int(error <= 0.5), "in 1 s": int(error <= 1)})
        if error > 1:
            counts[f"off, {found.timing}" if found else "dropped"] += 1
    return +counts


def report(case: str, inputs: Sequence[Song], model: Model) -> None:
    total: Counter[str] = Counter()
    ratios = []
    for song in inputs:
        times, seconds = aligned(song, model)
        ratios.append(seconds * RATE / len(song.samples))
        total += (counts := count(song, times))
        print(f"  {song.name}: {dict(counts)}; CPU/length {ratios[-1]:.2f}", flush=True)
    print(f"{case}: {dict(total)}; CPU/length {np.mean(ratios):.2f}, at most {max(ratios):.2f}")


def cases(audio: Path, split: str) -> dict[str, list[Song]]:
    own = list(songs(audio, split))
    music = read_sound(audio / "instrumental" / "sweet_waltz.ogg")
    other_phrases = japanese(audio, next(name for name in SPLITS if name != split))
    changes: dict[str, Callable[[Song], Song]] = {
        "plain": plain,
        "lrc": shifted,
        "lrc-cut": lambda song: shifted(without_verse(song)),
        "lrc-interlude": lambda song: shifted(with_interlude(song, music)),
        "plain-cut": lambda song: plain(without_verse(song)),
    }
    wrong = [
        replace(other, name=f"{other.name} on {song.name}", samples=song.samples)
        for song in own
        for other in (*own, other_phrases)
        if other is not song and other.language == song.language
    ]
    wrong = [replace(song, starts=[None] * len(song.lines)) for song in wrong]
    return {name: list(map(change, own)) for name, change in changes.items()} | {"wrong": wrong}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("split", choices=SPLITS)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--cases", nargs="+")
    arguments = parser.parse_args()

    model = Model(arguments.model, folder_of(arguments.model))
    for case, inputs in cases(arguments.audio, arguments.split).items():
        if case in (arguments.cases or [case]):
            report(case, inputs, model)


if __name__ == "__main__":
    main()
