"""Write SRT and ASS subtitles with the rows that a person chose."""

from collections.abc import Sequence

from pysubs2 import Color, SSAEvent, SSAFile, SSAStyle

from pipelines.song_analysis.exports.options import RowName
from pipelines.song_analysis.exports.text import chosen_rows, cues, one_row, rows
from pipelines.song_analysis.result import Song
from resources import subtitles

# Each row's colour, font size and outline.
_LOOKS: dict[RowName, tuple[Color, int, int]] = {
    "original": (Color(255, 255, 255), 72, 3),
    "romanization": (Color(200, 225, 255), 44, 2),
    "translation": (Color(255, 230, 180), 48, 2),
}
_BOTTOM_MARGIN, _ROW_GAP = 50, 12


def to_srt(song: Song, names: Sequence[RowName]) -> str:
    # Each on one row, so that a line break in the original does not look like a translation.
    return subtitles.to_srt(
        (cue.start_ms, cue.end_ms, [*map(one_row, chosen_rows(cue.line, names).values())])
        for cue in cues(song)
    )


def to_ass(song: Song, names: Sequence[RowName]) -> str:
    script = SSAFile()
    script.info.update(Title=one_row(song.title), PlayResX="1920", PlayResY="1080")
    script.styles = {}
    # The original always has a style, since it stands in for rows that a line lacks.
    for name in dict.fromkeys(("original", *names)):
        below = names[names.index(name) + 1 :] if name in names else ()
        margin = _BOTTOM_MARGIN + sum(_LOOKS[each][1] + _ROW_GAP for each in below)
        script.styles[name.capitalize()] = _style(*_LOOKS[name], margin)
    for cue in cues(song):
        # A player moves the later of two colliding events up, so the top row comes last and
        # stays on top when a row below it wraps.
        for name, text in reversed(chosen_rows(cue.line, names).items()):
            if shown := r"\N".join(rows(text.translate(subtitles.ASS_ESCAPES))):
                script.append(SSAEvent(cue.start_ms, cue.end_ms, shown, style=name.capitalize()))
    return script.to_string("ass", header_notice="")


def _style(color: Color, size: int, outline: int, margin: int) -> SSAStyle:
    return SSAStyle(
        fontsize=size,
        primarycolor=color,
        secondarycolor=color,
        backcolor=Color(0, 0, 0, 128),
        outline=outline,
        shadow=1,
        marginl=60,
        marginr=60,
        marginv=margin,
    )
