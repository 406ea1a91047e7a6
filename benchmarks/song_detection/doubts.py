"""How many songs need no edit despite a stream's mishaps, and whether the doubts find the rest.

python -m benchmarks.song_detection.doubts CACHE_FOLDER PART LAYOUT SEED... [--no-text]

It also names each recording's songs, and counts those that are recognised in the later ones.
"""

import argparse
import json
import runpy
from collections import Counter
from pathlib import Path

from benchmarks.song_detection.accuracy import transcribed
from benchmarks.song_detection.casts import HARD_CASTS
from benchmarks.song_detection.mishaps import recording
from benchmarks.song_detection.recordings import BENCH
from pipelines.stream_clips.corrections import Corrections, Heard, Name
from pipelines.stream_clips.detection import detect
from pipelines.stream_clips.doubts import codes_of
from pipelines.stream_clips.naming.songbook import make_entry
from pipelines.stream_clips.songs import StreamSong
from resources.media.pcm import Pcm
from resources.progress import ignore_progress


def recognition(source: str, heard: Heard, names: list[Name]) -> str:
    name = Corrections([], names).name_of(heard, ignore_progress)
    if name:
        return "recognised" if name.entry.title == source else "wrong_name"
    return "not_recognised" if any(each.entry.title == source for each in names) else "new"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=HARD_CASTS)
    parser.add_argument("layout", choices=["hard", "varied"])
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--no-text", action="store_true", help="detect without the transcript")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    score = runpy.run_path(str(BENCH))["score"]
    total: Counter[str] = Counter()
    names: list[Name] = []
    for seed in args.seeds:
        audio = Pcm(recording(args.part, args.layout, seed, args.folder))
        truth = json.loads(audio.path.with_suffix(".truth.json").read_text())["songs"]
        sound, cues = transcribed(audio)
        cues = [] if args.no_text else cues
        songs = detect(audio, sound, cues).songs
        result = score(truth, [{**s.model_dump(), "doubts": codes_of(s.doubts)} for s in songs])
        print(audio.path.stem, json.dumps(result), flush=True)
        total.update({name: count for name, count in result.items() if name != "median_edge_s"})
        for song in truth:
            heard = Heard.at(StreamSong(**song, confidence=1), audio, cues)
            total[outcome := recognition(song["source"], heard, names)] += 1
            if outcome == "new":
                names.append(Name("", make_entry(song["source"], None, heard.lines), heard.music))
    print("all", json.dumps(total))


if __name__ == "__main__":
    main()
