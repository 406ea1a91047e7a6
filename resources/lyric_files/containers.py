"""Take the lyrics out of the files that wrap them: QQ Music's XML and LRCLIB's JSON."""

import json
import re
from typing import Any

from resources.lyric_files.characters import normalized, one_line, trimmed
from resources.lyric_files.lyrics import ParsedFile
from resources.lyric_files.text_files import MAX_LINE_LENGTH, Unusable
from resources.translation import N_, _

LRCLIB_FIELD = re.compile(r'"(?:synced|plain)Lyrics"\s*:')

_QRC = re.compile(r"\s*+(?:<\?xml[^<>]*+>\s*+)?<QrcInfos")
# An XML parser would turn the attribute's line breaks into spaces, and refuse its bare quotes.
_QRC_CONTENT = re.compile(r'LyricContent="(.*?)(?:" {0,9}/>|\Z)', re.DOTALL)
# Text that is copied from a chat or a forum often has these around it.
_CODE_FENCE = re.compile(r"^```\w{0,10}$", re.MULTILINE)
_LINE_BREAK = re.compile("&#(?:10|x0?[aA]);")


def unwrapped(text: str, parsed: ParsedFile) -> str:
    """Return the LRC or plain text inside `text`, or else `text` itself."""
    text = _CODE_FENCE.sub("", text)
    if _QRC.match(text):
        content = _QRC_CONTENT.search(text)
        if not content or not content[1].strip():
            raise Unusable(_("it is a QRC file without lyrics."))
        return "\n" * text.count("\n", 0, content.start()) + _LINE_BREAK.sub("\n", content[1])
    if LRCLIB_FIELD.search(text):
        return _from_lrclib(text, parsed)
    return text


def _from_lrclib(text: str, parsed: ParsedFile) -> str:
    try:
        answer = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise Unusable(_("it is damaged JSON: {cause}.", cause=error)) from None
    tracks = answer if isinstance(answer, list) else [answer]
    found = [
        (track, lyrics)
        for name in ("syncedLyrics", "plainLyrics")
        for track in tracks
        if (lyrics := _field(track, name))
    ]
    if not found:
        raise Unusable(_("it is an LRCLIB record without lyrics, such as an instrumental."))
    track, lyrics = found[0]
    parsed.title, parsed.artist = (
        trimmed(one_line(_field(track, name)))[:MAX_LINE_LENGTH] or None
        for name in ("trackName", "artistName")
    )
    if len(tracks) > 1:
        parsed.warnings.append(
            N_(
                "The file lists {n} search results, and number {number} "
                "was read. For another, save that record alone."
            ).format(n=len(tracks), number=tracks.index(track) + 1)
        )
    return normalized(lyrics)


def _field(track: Any, name: str) -> str:
    value = track.get(name) if isinstance(track, dict) else None
    return value.strip() if isinstance(value, str) else ""
