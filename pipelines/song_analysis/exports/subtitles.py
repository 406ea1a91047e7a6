"""Bilingual SRT and ASS.

Both are written directly. A subtitle library treats an event's text as ASS markup, and here it
has to stay text.
"""

import re

from pipelines.song_analysis.exports.text import one_row, rows, translation
from pipelines.song_analysis.exports.timing import cues
from pipelines.song_analysis.result import Song
from resources.clock import srt_time

# Neither format has escapes that players agree on, so markup gets full-width look-alikes.
_ASS_MARKUP = str.maketrans("{}\\", "｛｝＼")
_SRT_TAG = re.compile(r"<(?=[^<>]*>)")

_ASS_HEADER = """\
[Script Info]
Title: {title}
ScriptType: v4.00+
WrapStyle: 0
ScaledBorderAndShadow: yes
PlayResX: 1920
PlayResY: 1080

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, \
Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Original,Arial,72,&H00FFFFFF,&H00FFFFFF,&H00000000,&H80000000,\
0,0,0,0,100,100,0,0,1,3,1,2,60,60,110,1
Style: Translation,Arial,48,&H00B4E6FF,&H00B4E6FF,&H00000000,&H80000000,\
0,0,0,0,100,100,0,0,1,2,1,2,60,60,50,1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def to_srt(song: Song) -> str:
    blocks = []
    for number, cue in enumerate(cues(song), start=1):
        # One row each, so that the second row is always the translation.
        texts = (_srt_text(cue.line.text), _srt_text(translation(cue.line)))
        times = f"{srt_time(cue.start_ms)} --> {srt_time(cue.end_ms)}"
        blocks.append("\n".join([str(number), times, *filter(None, texts)]) + "\n\n")
    return "".join(blocks)


def to_ass(song: Song) -> str:
    events = []
    for cue in cues(song):
        times = f"{_ass_time(cue.start_ms)},{_ass_time(cue.end_ms)}"
        # A player moves the later of two colliding events up, so the original comes second and
        # stays on top when a long translation wraps.
        for style, text in (("Translation", translation(cue.line)), ("Original", cue.line.text)):
            if shown := r"\N".join(rows(text.translate(_ASS_MARKUP))):
                events.append(f"Dialogue: 0,{times},{style},,0,0,0,,{shown}\n")
    return _ASS_HEADER.format(title=one_row(song.title)) + "".join(events)


def _srt_text(text: str) -> str:
    # Most players obey HTML tags and ASS overrides in SRT too.
    return _SRT_TAG.sub("＜", one_row(text).translate(_ASS_MARKUP).replace("-->", "→"))


def _ass_time(ms: int) -> str:
    """ASS counts in hundredths of a second, so a finer time goes to the nearest one."""
    cs = (ms + 5) // 10
    return f"{cs // 360_000}:{cs // 6000 % 60:02}:{cs // 100 % 60:02}.{cs % 100:02}"
