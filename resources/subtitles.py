"""Write subtitles with pysubs2, escaping the text so that a player does not read it as markup."""

import re
from collections.abc import Iterable, Sequence

# Players agree on no escapes for SRT or ASS, so markup becomes its full-width look-alike.
ASS_ESCAPES = str.maketrans("{}\\", "｛｝＼")
_HTML_TAG = re.compile(r"<(?=[^<>]*>)")


def to_srt(cues: Iterable[tuple[int, int, Sequence[str]]]) -> str:
    """Return SRT for cues given as (start in ms, end in ms, rows of text)."""
    import pysubs2

    subtitles = pysubs2.SSAFile()
    for start, end, rows in cues:
        subtitles.append(pysubs2.SSAEvent(start, end, r"\N".join(map(_escape_srt, rows))))
    return subtitles.to_string("srt")


def _escape_srt(text: str) -> str:
    # Most players obey HTML tags and ASS overrides in SRT too.
    row = " ".join(text.splitlines()).translate(ASS_ESCAPES)
    return _HTML_TAG.sub("＜", row.replace("-->", "→"))
