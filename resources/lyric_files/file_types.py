"""Recognise files that are mistaken for lyric files, and say what to do with each."""

import re

from resources.lyric_files.limits import Unusable

_SAVE_AS_TEXT = "Save the lyrics as plain text (.txt) first."
_GIVE_LYRICS = "Give the song's lyric file (.lrc, .srt, .vtt, .ass or .txt)."

_SIGNATURES = (
    (rb"%PDF-\d", "a PDF", _SAVE_AS_TEXT),
    (rb"PK\x03\x04", "a DOCX document or another ZIP archive", _SAVE_AS_TEXT),
    (rb"\xd0\xcf\x11\xe0", "a Word or Office document", _SAVE_AS_TEXT),
    (
        rb"ID3[\x02-\x04]|fLaC[\x00\x80]|OggS\x00|\xff[\xf1\xf3\xf9\xfb].*\x00",
        "audio",
        _GIVE_LYRICS,
    ),
    (rb"RIFF....WAVE|FORM....AIF|MThd\x00", "audio", _GIVE_LYRICS),
    (rb"\x00...ftyp|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75", "audio or video", _GIVE_LYRICS),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", "an image", _GIVE_LYRICS),
    (rb"\x1f\x8b\x08|Rar!\x1a|7z\xbc\xaf", "a compressed archive", "Unpack it first."),
    (rb"krc1.*[\x00-\x08\x80-\xff]", "an encrypted KRC file", "Export it as LRC first."),
)
_DOCUMENTS = (
    (r"\{\\rtf", "an RTF document", _SAVE_AS_TEXT),
    (r"(?:<[?!][^<>]*>\s*)*<(?:!doctype html|html|head|body|meta)[\s>]", "HTML", _SAVE_AS_TEXT),
    (r"<\?xml\s|<tt\s", "XML", "Convert it to LRC or SRT first."),
    (r'(?:\[\s*)?\{\s*"(?![tc]")[^"\n]+"\s*:', "JSON", _GIVE_LYRICS),
)


def reject_known_binary(data: bytes) -> None:
    for signature, kind, advice in _SIGNATURES:
        if re.match(signature, data[:64], re.DOTALL):
            raise Unusable(f"it is {kind}, not a text file. {advice}")


def reject_document(text: str) -> None:
    opening = text.lstrip()[:1000]
    for signature, kind, advice in _DOCUMENTS:
        if re.match(signature, opening, re.IGNORECASE):
            raise Unusable(f"it is {kind}, not a lyric file. {advice}")
