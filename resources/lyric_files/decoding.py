"""From a file's bytes to its text."""

import codecs
from pathlib import Path
from typing import NamedTuple

from resources.lyric_files.characters import CONTROL, normalized
from resources.lyric_files.legacy_encodings import likely_encodings
from resources.lyric_files.limits import MAX_BYTES, Unusable, check_size, refusing
from resources.lyric_files.other_files import reject_known_binary

# UTF-32 comes first, because its little-endian mark starts like UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# People name the standard, and Windows writes its own extension of it.
_SUPERSETS = {
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
    "iso8859-1": "cp1252",
}
_NOT_FILE_ENCODINGS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined"}
_SAMPLE = 65_536
_BINARY = "it is binary data, not text. If it is text, name its encoding with --encoding."


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, name: str, encoding: str | None = None) -> Decoded:
    """The text of any small text file, in NFC with "\\n" line ends, or `Refused`."""
    with refusing(name):
        return decode_noting_doubts(data, encoding, [])


def decode_file(path: Path, name: str) -> str:
    """As `decode`, and reads no more than it takes. An `OSError` is the caller's to word."""
    with path.open("rb") as file:
        return decode(file.read(MAX_BYTES + 1), name).text


def decode_noting_doubts(data: bytes, encoding: str | None, doubts: list[str]) -> Decoded:
    # Before the size: "it is audio" helps more than "it is over 5 MB".
    reject_known_binary(data)
    check_size(len(data))
    text, used = _detected(data, doubts) if encoding is None else _as_told(data, encoding)
    # Interrupted downloads leave NUL padding, and DOS editors an end-of-file mark.
    text = text.rstrip("\x00\x1a")
    if _is_binary(text) or (data and not text and b"\x00" in data):
        raise Unusable(_BINARY)
    if CONTROL.search(text):
        doubts.append("Control characters were removed from the text.")
    return Decoded(normalized(text), used)


def _as_told(data: bytes, encoding: str) -> Decoded:
    codec = _codec_name(encoding)
    # One flag covers a whole folder, so a file that declares its own encoding keeps it.
    declared = "utf-8" if data.startswith(codecs.BOM_UTF8) else _marked_encoding(data)
    for attempt in filter(None, (declared, _SUPERSETS.get(codec), codec)):
        try:
            return Decoded(data.decode(attempt), attempt)
        except UnicodeError:
            continue
    raise Unusable(f"it is not valid {encoding}. Give another --encoding, or none to detect it.")


def _codec_name(encoding: str) -> str:
    try:
        codec = codecs.lookup(encoding).name
        if codec not in _NOT_FILE_ENCODINGS:
            "a".encode(codec)  # base64 and its like are codecs too, and fail here
            return codec
    except (LookupError, ValueError):
        pass
    raise Unusable(
        f"'{encoding}' is not a known encoding. "
        "Give --encoding a name such as utf-8, gbk, big5, shift_jis, cp949 or cp1252."
    )


def _detected(data: bytes, doubts: list[str]) -> Decoded:
    encoding = _marked_encoding(data) or _unmarked_wide_encoding(data)
    if not encoding and data.isascii() and b"\x1b$B" in data:
        encoding = "iso2022_jp"
    if not encoding and _is_mostly_utf8(data):
        encoding = "utf-8"
    if not encoding:
        if _is_binary(data[:_SAMPLE].rstrip(b"\x00").decode("ascii", "replace")):
            raise Unusable(_BINARY)
        encoding, *rivals = likely_encodings(data)
        if rivals:
            doubts.append(
                f"The encoding is uncertain: read as {encoding}, but it could be {rivals[0]}. "
                "If the text looks wrong, name the right one with --encoding."
            )
    try:
        return Decoded(data.decode(encoding), encoding)
    except UnicodeDecodeError:
        doubts.append(
            f"Some bytes are not valid {encoding} and are shown as \ufffd. "
            "If the file is in another encoding, name it with --encoding."
        )
        return Decoded(data.decode(encoding, "replace"), encoding)


def _marked_encoding(data: bytes) -> str | None:
    return next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), None)


def _unmarked_wide_encoding(data: bytes) -> str | None:
    """UTF-16 shows in its spaces, digits and line ends, whose zero bytes all fall on one side."""
    sample = data[:_SAMPLE].rstrip(b"\x00")
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if len(data) % 2 or max(even, odd) < max(2, len(sample) / 100, 2 * min(even, odd)):
        return None
    encoding = "utf-16-be" if even > odd else "utf-16-le"
    text = sample.decode(encoding, "replace")[:-1]
    return encoding if "".join(text.split()).lstrip("\ufeff").isprintable() else None


def _is_mostly_utf8(data: bytes) -> bool:
    """A file that was cut off or has a stray byte is still UTF-8."""
    text = data.decode("utf-8", "ignore")
    invalid = len(data) - len(text.encode())
    wide = len(text) - len(text.encode("ascii", "ignore"))
    return invalid * 4 <= wide or data.startswith(codecs.BOM_UTF8)


def _is_binary(text: str) -> bool:
    sample = text[:_SAMPLE]
    # Escapes are text copied from a coloured terminal.
    return len(CONTROL.findall(sample)) - sample.count("\x1b") > 3 + len(sample) / 25
