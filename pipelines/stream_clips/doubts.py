"""The reasons to check a song before it is published: their codes, words and places."""

from collections.abc import Iterable
from enum import StrEnum

from resources.clock import clock_time
from resources.frozen import Frozen


class DoubtCode(StrEnum):
    RECORDING_EDGE = "recording_edge"
    TALK_AT_START = "talk_at_start"
    RESTART = "restart"
    HOLE = "hole"
    PICTURE_DAMAGED = "picture_damaged"
    TITLE_UNSURE = "title_unsure"
    UNNAMED = "unnamed"


_WORDS: dict[str, str] = {
    DoubtCode.RECORDING_EDGE: "It touches the recording's edge: it may be cut short, or a record.",
    DoubtCode.TALK_AT_START: "There is talk over its opening, so check where it starts.",
    DoubtCode.RESTART: "It seems to start again here.",
    DoubtCode.HOLE: "Part of the recording is missing here.",
    DoubtCode.PICTURE_DAMAGED: "The picture is damaged here.",
    DoubtCode.TITLE_UNSURE: "Its title was not heard clearly, so check the spelling.",
    DoubtCode.UNNAMED: "It has no title.",
}


class Doubt(Frozen):
    """A reason to check a song. `at_ms` is the place in the recording, or None for all of the song.

    `code` is a `DoubtCode`. It is stored as any text, so that a newer release's codes still load.
    """

    code: str
    at_ms: int | None = None

    @property
    def words(self) -> str:
        return _WORDS.get(self.code, f"Check it ({self.code}).")

    def __str__(self) -> str:
        return self.words if self.at_ms is None else f"{clock_time(self.at_ms)}  {self.words}"


def codes_of(doubts: Iterable[Doubt]) -> list[str]:
    """Return each code once, in order."""
    return list(dict.fromkeys(str(doubt.code) for doubt in doubts))
