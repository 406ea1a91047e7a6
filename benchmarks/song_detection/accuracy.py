"""How many songs the detector finds, how well it cuts them, and what that costs.

python -m benchmarks.song_detection.accuracy CACHE_FOLDER PART [--no-text]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from benchmarks.song_detection.casts import CASTS
from benchmarks.song_detection.recordings import BENCH, recordings
from pipelines.stream_clips.detection import detect
from resources.media.pcm import Pcm
from resources.settings import load_settings
from resources.speech import open_transcriber
from resources.speech.cues import SpeechCue
from resources.speech.windows import Sound

CUES = TypeAdapter(list[SpeechCue])


def transcribed(audio: Pcm) -> tuple[Sound, list[SpeechCue]]:
    """The transcript is made once, and kept beside the audio."""
    sound, cues = (audio.path.with_suffix(suffix) for suffix in (".sound.npy", ".cues.json"))
    if not cues.exists():
        transcriber = open_transcriber(load_settings())
        chunks = [transcriber.transcribe(audio, 0)]
        while chunks[-1].end_ms < audio.duration_ms:
            chunks.append(transcriber.transcribe(audio, chunks[-1].end_ms))
        np.save(sound, np.concatenate([chunk.sound for chunk in chunks]))
        cues.write_bytes(CUES.dump_json([cue for chunk in chunks for cue in chunk.cues]))
    return np.load(sound, mmap_mode="r"), CUES.validate_json(cues.read_bytes())


def report(audio: Pcm, with_text: bool) -> str:
    sound, cues = transcribed(audio)
    began = time.process_time()
    songs = detect(audio, sound, cues if with_text else []).songs
    cost = (time.process_time() - began) * 1000 / audio.duration_ms
    truth, result = (audio.path.with_suffix(suffix) for suffix in (".truth.json", ".result.json"))
    result.write_text(json.dumps({"songs": [song.model_dump() for song in songs]}))
    score = subprocess.check_output([sys.executable, BENCH, "score", truth, result], text=True)
    minutes = audio.duration_ms / 60_000
    return f"{audio.path.stem:24} {minutes:3.0f} min  {score.strip()}  {cost:.4f} CPU s/s"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=CASTS)
    parser.add_argument("--no-text", action="store_true", help="detect without the transcript")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for path in recordings(args.part, args.folder):
        print(report(Pcm(path), not args.no_text), flush=True)


if __name__ == "__main__":
    main()
