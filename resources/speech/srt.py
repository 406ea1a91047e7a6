"""Cues as SubRip subtitles."""

from collections.abc import Iterable

from resources.clock import srt_time
from resources.speech.cues import Cue


def to_srt(cues: Iterable[Cue]) -> str:
    # A blank line would end a subtitle, so each text is put on one line.
    return "".join(
        f"{number}\n{srt_time(cue.start_ms)} --> {srt_time(cue.end_ms)}\n"
        f"{' '.join(cue.text.split())}\n\n"
        for number, cue in enumerate(cues, start=1)
    )
