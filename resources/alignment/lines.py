"""What the aligner takes and returns."""

from typing import Literal

from resources.errors import Rejected
from resources.frozen import Frozen
from resources.lyric_files.lyrics import WordTime
from resources.translation import N_

# `heard`: found in the audio. `file`: the file's time, moved as its heard neighbours were.
# `estimated`: placed between its neighbours, and possibly seconds off.
Timing = Literal["file", "heard", "estimated"]

MAX_MINUTES = 30
# An alignment of lower quality needs a person's check.
_GOOD_QUALITY = 0.75


class Line(Frozen):
    """A line to time. `sounds` is its reading (kana, pinyin), if the dictionary's may be wrong."""

    text: str
    sounds: str | None = None
    start_ms: int | None = None
    end_ms: int | None = None


class LineTime(Frozen):
    """When a line is sung. `words` index its text, and are empty unless they can be trusted."""

    start_ms: int
    end_ms: int
    timing: Timing
    words: tuple[WordTime, ...] = ()


class Alignment(Frozen):
    """One entry for each line, in order: its time, or None if it is not sung.

    `quality` is the share of the sung lines whose times are not estimated.
    """

    lines: tuple[LineTime | None, ...]
    quality: float
    model: str

    @property
    def is_poor(self) -> bool:
        return self.quality < _GOOD_QUALITY


class LyricsNotHeard(Rejected):
    """The audio holds too little of the lyrics for them to be timed."""

    def __init__(self) -> None:
        super().__init__(
            "lyrics_not_heard",
            "These lyrics were not heard in the audio: they seem to be another song's. "
            "Check that both are the same song, and that the audio has its vocals.",
        )


def require_one_song(duration_ms: int) -> None:
    if duration_ms > MAX_MINUTES * 60_000:
        message = N_("The audio is over {n} minutes long. Cut it down to the one song.")
        raise Rejected("audio_too_long", message.format(n=MAX_MINUTES))
