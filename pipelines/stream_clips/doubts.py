"""The reasons to check a song before it is published: their codes, words and places."""

from collections.abc import Iterable
from enum import StrEnum

from resources.clock import clock_time
from resources.frozen import Frozen
from resources.translation import N_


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


DOUBT_WORDS: dict[str, str] = {
    DoubtCode.RECORDING_EDGE: N_(
        "It opens or closes the recording: it may be cut short, or a record."
    ),
    DoubtCode.TALK_AT_START: N_("There is talk over its opening, so check where it starts."),
    DoubtCode.UNSURE_START: N_("Its start is not clear."),
    DoubtCode.UNSURE_END: N_("Its end is not clear."),
    DoubtCode.UNSURE_SONG: N_(
        "It may not be a whole song: it is short, or much of it is not sung."
    ),
    DoubtCode.TWO_SONGS: N_("Another song may start here."),
    DoubtCode.RESTART: N_("It seems to stop and start again here."),
    DoubtCode.DROPPED_BEFORE: N_("Music that you dropped from an earlier stream plays here."),
    DoubtCode.HOLE: N_("Part of the recording is missing here."),
    DoubtCode.PICTURE_DAMAGED: N_("The picture is damaged here."),
    DoubtCode.TITLE_UNSURE: N_("Its title may be misheard, or be an artist's name, so check it."),
    DoubtCode.UNNAMED: N_("It has no title."),
    DoubtCode.POOR_ALIGNMENT: N_(
        "Many lines were not heard clearly, so check the subtitles' times."
    ),
    DoubtCode.LYRICS_NOT_HEARD: N_("Its lyrics were not heard in it: they may be another song's."),
    DoubtCode.UNTRANSLATED_LINES: N_("Some lines of its subtitles have no translation."),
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
        return DOUBT_WORDS.get(self.code, f"Check it ({self.code}).")

    @property
    def is_about_the_cut(self) -> bool:
        """Whether the clip may not be one whole song."""
        return self.code not in (*_NOT_ABOUT_THE_CUT, *ABOUT_SUBTITLES)

    def __str__(self) -> str:
        return self.words if self.at_ms is None else f"{clock_time(self.at_ms)}  {self.words}"


def codes_of(doubts: Iterable[Doubt]) -> list[str]:
    """Return each code once, in order."""
    return list(dict.fromkeys(str(doubt.code) for doubt in doubts))
