"""Write bilingual SRT and ASS subtitles."""

from pysubs2 import Color, SSAEvent, SSAFile, SSAStyle

from pipelines.song_analysis.exports.text import cues, one_row, rows, translation
from pipelines.song_analysis.result import Song
from resources import subtitles


def to_srt(song: Song) -> str:
    # One row each, so that the second row is always the translation.
    return subtitles.to_srt(
        (cue.start_ms, cue.end_ms, (one_row(cue.line.text), one_row(translation(cue.line))))
        for cue in cues(song)
    )


def to_ass(song: Song) -> str:
    script = SSAFile()
    script.info.update(Title=one_row(song.title), PlayResX="1920", PlayResY="1080")
    script.styles = {
        "Original": _style(Color(255, 255, 255), size=72, outline=3, margin=110),
        "Translation": _style(Color(255, 230, 180), size=48, outline=2, margin=50),
    }
    for cue in cues(song):
        # A player moves the later of two colliding events up, so the original comes second and
        # stays on top when a long translation wraps.
        for style, text in (("Translation", translation(cue.line)), ("Original", cue.line.text)):
            if shown := r"\N".join(rows(text.translate(subtitles.ASS_ESCAPES))):
                script.append(SSAEvent(cue.start_ms, cue.end_ms, shown, style=style))
    return script.to_string("ass", header_notice="")


def _style(color: Color, *, size: int, outline: int, margin: int) -> SSAStyle:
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
