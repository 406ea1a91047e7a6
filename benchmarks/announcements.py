"""How often the words said around a song name it, with no songbook and with a list of titles.

python -m benchmarks.announcements
"""

from collections import Counter
from pathlib import Path

from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.songs import StreamSong
from resources.speech.cues import SpeechCue

SONG = StreamSong(start_ms=100_000, end_ms=300_000, confidence=1)
FIRST_CUE_MS = {"before": 85_000, "after": 302_000}


def title_from(when: str, words: str, songbook: Songbook | None) -> str:
    cues = [
        SpeechCue(start_ms=(at := FIRST_CUE_MS[when] + 3000 * n), end_ms=at + 3000, text=text)
        for n, text in enumerate(words.split("/"))
    ]
    return name_songs([SONG], cues, songbook)[0].title or ""


def main() -> None:
    lines = (Path(__file__).parent / "data/announcements.tsv").read_text("utf-8").splitlines()
    rows = [[*line.split("\t"), ""][:3] for line in lines if not line.startswith("#")]
    listed = Songbook(tuple(SongbookEntry(title, None, "") for *_, title in rows if title))
    for name, songbook in (("No songbook", None), ("A list of the titles", listed)):
        verdicts: Counter[str] = Counter()
        for when, words, title in rows:
            found = title_from(when, words, songbook)
            verdict = "unnamed" if not found else "right" if found == title else "wrong"
            verdicts[f"{'announcement' if title else 'other talk'} {verdict}"] += 1
            if found != title:
                print(f"  {verdict}: {words} -> {found}")
        print(f"{name}: {dict(sorted(verdicts.items()))}")


if __name__ == "__main__":
    main()
