"""Read a user's text file: lyrics, a glossary, a song list, a songbook or cookies."""

import codecs
from pathlib import Path
from typing import NamedTuple

from resources.lyric_files.characters import CONTROL, normalized
from resources.lyric_files.file_types import reject_known_binary
from resources.lyric_files.limits import MAX_BYTES, Unusable, check_size, refusing

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "iso2022_jp_2", "cp949", "koi8-r", "cp874"),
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
        check_size(len(data))
        if encoding is None or data.startswith(_BYTE_ORDER_MARKS):
            found = chardet.detect(
                data,
                max_bytes=MAX_BYTES,
                include_encodings=_ENCODINGS,
                prefer_superset=True,
                compat_names=False,
            )
            if not (codec := found["encoding"]):
                raise Unusable("it is binary data. If it is text, give its --encoding.")
            text = data.decode(codec, "replace")
            text = text.translate(_BIG5_SIGNS) if codec == "big5hkscs" else text
            uncertain = found["confidence"] < _LOW_CONFIDENCE and not text.isascii()
            if uncertain and strict:
                raise Unusable("its encoding is uncertain. Save it as UTF-8.")
        else:
            (text, codec), uncertain = _decode_as(data, encoding), False
    warnings = []
    if uncertain or "\ufffd" in text:
        warnings.append(
            f"The encoding is uncertain: read as {codec}. "
            "If the text looks wrong, name the right one with --encoding."
        )
    # Interrupted downloads leave NUL padding, and DOS editors an end-of-file mark.
    if CONTROL.search(text.rstrip("\x00\x1a")):
        warnings.append("Control characters were removed from the text.")
    return Decoded(normalized(text), codec, tuple(warnings))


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
            f"it is not valid {encoding}. Give another --encoding, or none to detect it."
        ) from None
    except (LookupError, ValueError):
        raise Unusable(
            f"'{encoding}' is not a known encoding. "
            "Give --encoding a name such as utf-8, gbk, big5, shift_jis, cp949 or cp1252."
        ) from None
