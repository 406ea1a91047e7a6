"""Clean external text for storing and showing."""

import codecs
import json
import re

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# What no database or terminal should be handed: control characters and halves of an emoji.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_EXCERPT_CHARACTERS = 300


def from_unicode(content: bytes) -> str:
    """UTF-8, or the UTF-16 that Windows writes. Anything else raises `UnicodeDecodeError`."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig")


def json_or_text(text: str) -> object:
    """Parse a reply as JSON. Anything else, such as an error page, is returned as it is."""
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return text


def printable(name: str) -> str:
    """Return a name as one line, with unprintable characters replaced by U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", name)


def storable(text: str) -> str:
    """Remove control characters and lone surrogates, keeping line breaks and tabs."""
    return _UNSTORABLE.sub("", text)


def clipped(text: str, most: int, *, end_weight: int = 1) -> str:
    """Shorten to about `most` characters, keeping the start and the end."""
    if len(text) <= most:
        return text
    parts = 1 + end_weight
    head, tail = text[: most // parts], text[len(text) - end_weight * most // parts :]
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def excerpt(text: str) -> str:
    """Shorten another program's output to one short line."""
    line = " ".join(text.split())
    if len(line) <= _EXCERPT_CHARACTERS:
        return line
    # The last word goes whole: half of a quoted key would not be recognised and hidden.
    return re.sub(r"[!-~]*$", "", line[:_EXCERPT_CHARACTERS]) + "…"
