"""Clean text for storing and printing: no control characters, no lone surrogates, NFC."""

import html
import re
import unicodedata

CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")

_LINE_BREAK = re.compile(r"\r{1,2}\n|[\r\v\f\x85\u2028\u2029]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-9;?]{0,32}[A-Za-z]|\][^\x07\x1b\n]{0,200}\x07)")
# Zero-width joiners and direction marks are not here: Persian, Hindi and emoji need them.
_INVISIBLE = re.compile(
    r"[\xad\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff\ufff9-\ufffb\ufffe\uffff]"
)
_SPACES = re.compile(r"[ \t\xa0]{2,}|[\t\xa0]")
# Unicode's own bound for text that is safe to normalise in a stream.
_MAX_COMBINING_MARKS = 30
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def normalized(text: str) -> str:
    """The text in NFC, with "\\n" for line ends and nothing that a terminal would obey."""
    text = _LINE_BREAK.sub("\n", text)
    return composed(_INVISIBLE.sub("", CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))))


def composed(text: str) -> str:
    """The text in NFC."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return unicodedata.normalize("NFC", _limit_combining_marks(text))


def _limit_combining_marks(text: str) -> str:
    """Shorten long runs of combining marks, which take quadratic time to normalise."""
    marks = "".join(
        c for c in set(text) if unicodedata.combining(unicodedata.normalize("NFD", c)[0])
    )
    if not marks:
        return text
    return re.sub(f"([{marks}]{{{_MAX_COMBINING_MARKS}}})[{marks}]+", r"\1", text)


def trimmed(text: str) -> str:
    """Collapse spaces and strip the ends. Ideographic spaces stay, as lyricists mean them."""
    if "  " in text or "\t" in text or "\xa0" in text:
        text = _SPACES.sub(" ", text)
    return text.strip()


def one_line(text: str) -> str:
    return normalized(text).replace("\n", " ")


def unescaped(text: str) -> str:
    """Replace HTML entities such as `&apos;`. Only complete ones count, so `R&B` stays."""
    return _ENTITY.sub(lambda entity: one_line(html.unescape(entity[0])), text)
