"""The reasons to check a song before it is published: their codes, words and places."""

from collections.abc import Iterable
from enum import StrEnum

from resources.clock import clock_time
from resources.frozen import Frozen


class DoubtCode(StrEnum):
    RECORDING_EDGE = "recording_edge"
    TALK_AT_START = "talk_at_start"
    UNSURE_START = "unsure_start"
    UNSURE_END = "unsure_end"
    UNSURE_SONG = "unsure_song"
    TWO_SONGS = "two_songs"
    RESTART = "restart"
    DROPPED_BEFORE = "dropped_before"
    HOLE = "hole"
    PICTURE_DAMAGED = "picture_damaged"
    TITLE_UNSURE = "title_unsure"
    UNNAMED = "unnamed"
    POOR_ALIGNMENT = "poor_alignment"
    LYRICS_NOT_HEARD = "lyrics_not_heard"
    UNTRANSLATED_LINES = "untranslated_lines"


_WORDS: dict[str, str] = {
    DoubtCode.RECORDING_EDGE: "It opens or closes the recording: it may be cut short, or a record.",
    DoubtCode.TALK_AT_START: "There is talk over its opening, so check where it starts.",
    DoubtCode.UNSURE_START: "Its start is not clear.",
    DoubtCode.UNSURE_END: "Its end is not clear.",
    DoubtCode.UNSURE_SONG: "It may not be a whole song: it is short, or much of it is not sung.",
    DoubtCode.TWO_SONGS: "Another song may start here.",
    DoubtCode.RESTART: "It seems to stop and start again here.",
    DoubtCode.DROPPED_BEFORE: "Music that you dropped from an earlier stream plays here.",
    DoubtCode.HOLE: "Part of the recording is missing here.",
    DoubtCode.PICTURE_DAMAGED: "The picture is damaged here.",
    DoubtCode.TITLE_UNSURE: "Its title may be misheard, or be an artist's name, so check it.",
    DoubtCode.UNNAMED: "It has no title.",
    DoubtCode.POOR_ALIGNMENT: "Many lines were not heard clearly, so check the subtitles' times.",
    DoubtCode.LYRICS_NOT_HEARD: "Its lyrics were not heard in it: they may be another song's.",
    DoubtCode.UNTRANSLATED_LINES: "Some lines of its subtitles have no translation.",
}
ABOUT_SUBTITLES = (
    DoubtCode.POOR_ALIGNMENT,
    DoubtCode.LYRICS_NOT_HEARD,
    DoubtCode.UNTRANSLATED_LINES,
)
_NOT_ABOUT_THE_CUT = (DoubtCode.PICTURE_DAMAGED, DoubtCode.TITLE_UNSURE, DoubtCode.UNNAMED)


class Doubt(Frozen):
    """A reason to check a song. `at_ms` is the place in the recording, or None for all of the song.

    `code` is a `DoubtCode`. It is stored as any text, so that a newer release's codes still load.
    """

    code: str
    at_ms: int | None = None

    @property
    def words(self) -> str:
        return _WORDS.get(self.code, f"Check it ({self.code}).")

    @property
    def is_about_the_cut(self) -> bool:
        """Whether the clip may not be one whole song."""
        return self.code not in (*_NOT_ABOUT_THE_CUT, *ABOUT_SUBTITLES)

    def __str__(self) -> str:
        return self.words if self.at_ms is None else f"{clock_time(self.at_ms)}  {self.words}"


def codes_of(doubts: Iterable[Doubt]) -> list[str]:
    """Return each code once, in order."""
    return list(dict.fromkeys(str(doubt.code) for doubt in doubts))
