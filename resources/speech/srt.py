"""Cues as SubRip subtitles."""

from collections.abc import Iterable

from resources.speech.cues import Cue


def to_srt(cues: Iterable[Cue]) -> str:
    # A blank line would end a subtitle, so each text is put on one line.
    return "".join(
        f"{number}\n{_time(cue.start_ms)} --> {_time(cue.end_ms)}\n{' '.join(cue.text.split())}\n\n"
        for number, cue in enumerate(cues, start=1)
    )


def _time(ms: int) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"
