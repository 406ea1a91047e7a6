"""Read a user's text file: lyrics, a glossary, a song list, a songbook or cookies."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from resources.errors import Refused
from resources.lyric_files.characters import CONTROL, normalized, one_line
from resources.translation import N_, _

MAX_BYTES = 5 * 1024 * 1024
MAX_LINES = 10_000
MAX_LINE_LENGTH = 2_000
# Rows of any kind but blank. A trilingual SRT file of MAX_LINES cues has 50,000.
MAX_ROWS = 60_000
# Stamps or events: a line, its romanisation and its translation may yet fold into one.
MAX_CUES = 4 * MAX_LINES
# A row with its markup still in it. Karaoke effects take many characters for each sung one.
MAX_ROW_LENGTH = 100 * MAX_LINE_LENGTH

_CJK_ENCODINGS = ("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949")
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(*_CJK_ENCODINGS, "iso2022_jp_2", "koi8-r", "cp874"),
    *(f"cp{page}" for page in range(1250, 1259)),
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# People name the standard, but Windows writes its own superset of it.
_SUPERSETS = {
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
    "iso8859-1": "cp1252",
}
# chardet knows Big5 only as big5hkscs, which maps these signs differently from Windows.
_BIG5_SIGNS = str.maketrans("•､‾∼♁☉¥¢£", "‧﹑¯～⊕⊙￥￠￡")
_LOW_CONFIDENCE = 0.05
_SAVE_AS_TEXT = N_("Save the lyrics as plain text (.txt) first.")
_GIVE_LYRICS = N_("Give the song's lyric file (such as .lrc, .srt, .ttml or .txt).")
_GIVE_TRACK = N_("Give it as a file whose name ends in its format, such as .mp3 or .flac.")
_EXPORT_AS_LRC = N_("Export it as LRC first.")

_SIGNATURES = (
    (rb"%PDF-\d", N_("a PDF"), _SAVE_AS_TEXT),
    (rb"PK\x03\x04", N_("a DOCX document or another ZIP archive"), _SAVE_AS_TEXT),
    (rb"\xd0\xcf\x11\xe0", N_("a Word or Office document"), _SAVE_AS_TEXT),
    (rb"ID3[\x02-\x04]|fLaC[\x00\x80]|OggS\x00|MThd\x00", N_("audio"), _GIVE_TRACK),
    (rb"\xff[\xf1\xf3\xf9\xfb].*\x00|RIFF....WAVE|FORM....AIF", N_("audio"), _GIVE_TRACK),
    (rb"\x00...ftyp|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75", N_("audio or video"), _GIVE_LYRICS),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", N_("an image"), _GIVE_LYRICS),
    (rb"\x1f\x8b\x08|Rar!\x1a|7z\xbc\xaf", N_("a compressed archive"), N_("Unpack it first.")),
    (rb"krc1.*[\x00-\x08\x80-\xff]", N_("an encrypted KRC file"), _EXPORT_AS_LRC),
    (rb"\x98\x25\xb0\xac\xe3\x02", N_("an encrypted QRC file"), _EXPORT_AS_LRC),
)
_DOCUMENTS = (
    (r"\{\\rtf", N_("an RTF document"), _SAVE_AS_TEXT),
    (r"(?:<[?!][^<>]*>\s*)*<(?:!doctype html|html|head|body|meta)[\s>]", N_("HTML"), _SAVE_AS_TEXT),
    (r"<\?xml\s", N_("XML other than TTML or QRC"), N_("Convert it to LRC or SRT first.")),
    (r"(?=[a-f]*\d)[0-9a-f]{128}", N_("encrypted QRC or other hexadecimal data"), _EXPORT_AS_LRC),
    (r'(?:\[\s*)?\{\s*"(?![tc]")[^"\n]+"\s*:', N_("JSON other than LRCLIB's"), _GIVE_LYRICS),
)


class Unusable(Exception):
    """Why a file cannot be read, worded to follow its name."""


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turn `Unusable` into one line that names the file."""
    try:
        yield
    except Unusable as cause:
        raise Refused(one_line(_("{name}: {cause}", name=name, cause=cause))) from None


def check_line_count(count: int, allowed: int = MAX_LINES) -> None:
    """Refuse too many lines. Early stages allow more, since rows may still be merged."""
    if count > allowed:
        raise Unusable(
            _(
                "it is over the limit of {n:,} lines, counting repeats. "
                "Give one song's lyrics at a time.",
                n=MAX_LINES,
            )
        )


def check_line_length(text: str, number: int, allowed: int = MAX_LINE_LENGTH) -> None:
    if len(text) > allowed:
        raise Unusable(
            _(
                "line {number} is over the limit of {n:,} characters. "
                "Put each sung line on a line of its own.",
                number=number,
                n=MAX_LINE_LENGTH,
            )
        )


class Decoded(NamedTuple):
    text: str
    encoding: str
    warnings: tuple[str, ...]


def decode(data: bytes, name: str, encoding: str | None = None, *, strict: bool = False) -> Decoded:
    """Return a small file's text, in NFC with "\\n" line ends, or raise `Refused`.

    A byte order mark overrides `encoding`, because one flag covers a whole folder. An uncertain
    encoding gives a warning or, with `strict`, a refusal.
    """
    import chardet

    with refusing(name):
        reject_known_binary(data)  # First, because "it is audio" helps more than "over 5 MB".
        if len(data) > MAX_BYTES:
            raise Unusable(_("it is over the limit of 5 MB. Give one song's lyrics at a time."))
        if encoding is None or data.startswith(_BYTE_ORDER_MARKS):
            found = chardet.detect(
                data,
                max_bytes=MAX_BYTES,
                include_encodings=_ENCODINGS,
                prefer_superset=True,
                compat_names=False,
            )
            if not (codec := found["encoding"]):
                raise Unusable(_("it is binary data. If it is text, give its --encoding."))
            text = data.decode(codec, "replace")
            text = text.translate(_BIG5_SIGNS) if codec == "big5hkscs" else text
            uncertain = not text.isascii() and found["confidence"] < _confidence_needed(data, codec)
            if uncertain and strict and found["confidence"] < _LOW_CONFIDENCE:
                raise Unusable(_("its encoding is uncertain. Save it as UTF-8."))
        else:
            (text, codec), uncertain = _decode_as(data, encoding), False
    warnings = []
    if uncertain or "\ufffd" in text:
        warnings.append(
            N_(
                "The encoding is uncertain: read as {codec}. "
                "If the text looks wrong, name the right one with --encoding."
            ).format(codec=codec)
        )
    # Interrupted downloads leave NUL padding, and DOS editors an end-of-file mark.
    if CONTROL.search(text.rstrip("\x00\x1a")):
        warnings.append(N_("Control characters were removed from the text."))
    return Decoded(normalized(text), codec, tuple(warnings))


def _confidence_needed(data: bytes, codec: str) -> float:
    """Ask for more where few bytes are outside ASCII, as chardet is then wrong more often."""
    if codec in ("utf-16-le", "utf-16-be"):
        return 1.0  # Without a byte order mark, it confuses the two for Chinese text.
    evidence = len(data.translate(None, bytes(range(128))))
    if codec in _CJK_ENCODINGS and evidence <= 24:
        return 0.9
    return 0.2 if evidence <= 100 and not codec.startswith("utf") else _LOW_CONFIDENCE


def decode_file(path: Path, name: str, *, strict: bool = True) -> str:
    """Read and `decode` a file, up to the size limit. The caller handles `OSError`."""
    with path.open("rb") as file:
        return decode(file.read(MAX_BYTES + 1), name, strict=strict).text


def _decode_as(data: bytes, encoding: str) -> tuple[str, str]:
    try:
        codec = codecs.lookup(encoding).name
        codec = _SUPERSETS.get(codec, codec)
        return data.decode(codec), codec
    except UnicodeError:
        raise Unusable(
            _(
                "it is not valid {name}. Give another --encoding, or none to detect it.",
                name=encoding,
            )
        ) from None
    except (LookupError, ValueError):
        raise Unusable(
            _(
                "'{name}' is not a known encoding. "
                "Give --encoding a name such as utf-8, gbk, big5, shift_jis, cp949 or cp1252.",
                name=encoding,
            )
        ) from None


def reject_known_binary(data: bytes) -> None:
    for signature, kind, advice in _SIGNATURES:
        if re.match(signature, data[:64], re.DOTALL):
            raise Unusable(
                _("it is {kind}, not a text file. {advice}", kind=_(kind), advice=_(advice))
            )


def reject_document(text: str) -> None:
    opening = text.lstrip()[:1000]
    for signature, kind, advice in _DOCUMENTS:
        if re.match(signature, opening, re.IGNORECASE):
            raise Unusable(
                _("it is {kind}, not a lyric file. {advice}", kind=_(kind), advice=_(advice))
            )
