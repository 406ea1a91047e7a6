"""How many songs the songbook names rightly, wrongly or not at all, from Whisper's transcript.

python -m benchmarks.song_naming SONGBOOK NAME.truth.json... [--decoys FOLDER]

Beside each truth file lies NAME.cues.json, as the song detection benchmark leaves them. A song's
`source` there is its title in the songbook. `--decoys` is a songbook of songs that nobody sings.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry, read_songbook
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.songs import StreamSong
from resources.speech.cues import SpeechCue


@dataclass(frozen=True)
class Performance:
    title: str
    song: StreamSong
    cues: list[SpeechCue]

    def verdict(self, songbook: Songbook) -> str:
        [named] = name_songs([self.song], self.cues, songbook)
        return {None: "unnamed", self.title: "right"}.get(named.title, "wrong")


def performances(truth: Path) -> Iterator[Performance]:
    transcript = truth.with_name(truth.name.replace(".truth.", ".cues."))
    cues = [SpeechCue(**cue) for cue in json.loads(transcript.read_bytes())]
    for true in json.loads(truth.read_bytes())["songs"]:
        song = StreamSong(start_ms=true["start_ms"], end_ms=true["end_ms"], confidence=1)
        yield Performance(true["source"], song, cues)


def report(name: str, sung: list[Performance], songbooks: Callable[[str], list[Songbook]]) -> None:
    if not sung:
        return
    began = time.process_time()
    verdicts: Counter[str] = Counter()
    odd: Counter[str] = Counter()
    for title in sorted({each.title for each in sung}):
        for songbook in songbooks(title):
            is_there = any(entry.title == title for entry in songbook.entries)
            for verdict in (each.verdict(songbook) for each in sung if each.title == title):
                verdicts[verdict] += 1
                if verdict != ("right" if is_there else "unnamed"):
                    odd[f"{title} {verdict}"] += 1
    counts = ", ".join(f"{verdicts[kind]} {kind}" for kind in ("right", "wrong", "unnamed"))
    seconds = (time.process_time() - began) / verdicts.total()
    print(f"{name}: {counts}; {seconds:.2f} CPU s a song", dict(odd) or "")


def with_and_without(
    entries: tuple[SongbookEntry, ...], sung: list[Performance], everything: list[Performance]
) -> None:
    whole = Songbook(entries)
    report(f"Songbook of {len(entries)}", sung, lambda title: [whole])
    report(
        "  without the song's own lyrics",
        everything,
        lambda title: [Songbook(tuple(entry for entry in entries if entry.title != title))],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("songbook", type=Path)
    parser.add_argument("truths", type=Path, nargs="+")
    parser.add_argument("--decoys", type=Path)
    arguments = parser.parse_args()

    own = read_songbook(arguments.songbook).entries
    everything = [each for truth in arguments.truths for each in performances(truth)]
    sung = [each for each in everything if any(entry.title == each.title for entry in own)]
    print(f"{len(sung)} performances of {len({each.title for each in sung})} songs with lyrics")
    with_and_without(own, sung, everything)
    if arguments.decoys:
        began = time.process_time()
        decoys = read_songbook(arguments.decoys).entries
        print(f"Reading the decoys took {time.process_time() - began:.1f} CPU s")
        with_and_without(own + decoys, sung, everything)
    report(
        "Each other song alone",
        everything,
        lambda title: [Songbook((entry,)) for entry in own if entry.title != title],
    )


if __name__ == "__main__":
    main()
