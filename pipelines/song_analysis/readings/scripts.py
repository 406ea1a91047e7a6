"""Tell writing systems apart, and decide which language reads each part of a line."""

import re
import unicodedata
from collections.abc import Iterator

# The contents of regular-expression character classes.
HAN = "々〆〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "ぁ-ゖゝゞァ-ヺー-ヾｦ-ﾟ"
HANGUL = "가-힣\u1100-\u11ff"
DIGITS = "0-9０-９"
GLYPH_VARIANTS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"

THOUSANDS = "(?<=[0-9]),(?=[0-9]{3})"

has_han = re.compile(f"[{HAN}]").search
has_kana = re.compile(f"(?![ーｰ])[{KANA}]").search
has_hangul = re.compile(f"[{HANGUL}]").search

_RUN = re.compile(
    f"(?P<hangul>[{HANGUL}]+(?: +[{HANGUL}]+)*)"
    f"|(?<![{DIGITS}])(?:[{DIGITS}]|{THOUSANDS})*+[{HAN}{KANA}]"
    f"(?:[{HAN}{KANA}{DIGITS}{GLYPH_VARIANTS}\u3099\u309a]|{THOUSANDS})*"
)
# Pinyin would misread these: Hokkien, Hakka, Wu, and hanja in Korean.
_HAN_IS_NOT_MANDARIN = frozenset({"nan", "hak", "wuu", "ko"})
_SAME_LANGUAGE = {"jpn": "ja", "zho": "zh", "chi": "zh", "cmn": "zh", "kor": "ko"}


def primary_language(language: str) -> str:
    """Return the language of a tag, without script or region: "zh" for "zh-Hant-TW"."""
    code = re.split("[-_]", language.lower())[0]
    return _SAME_LANGUAGE.get(code, code)


def language_runs(text: str, language: str) -> Iterator[tuple[str, str | None]]:
    """Split a line into runs, each with the language to read it in, or None."""
    position = 0
    for match in _RUN.finditer(text):
        reader = "ko" if match["hangul"] else _language_of(match[0], text, language)
        if reader:
            if match.start() > position:
                yield text[position : match.start()], None
            yield match[0], reader
            position = match.end()
    if position < len(text):
        yield text[position:], None


def _language_of(run: str, line: str, language: str) -> str | None:
    if not has_han(run):
        return "ja" if has_kana(run) else None
    if language in ("zh", "yue"):
        # Chinese borrows の as a stylish 的, which does not make its neighbours Japanese.
        return "ja" if has_kana(run.replace("の", "")) else language
    if language == "ja" or has_kana(line):
        return "ja"
    return None if language in _HAN_IS_NOT_MANDARIN else "zh"


def clusters(text: str) -> Iterator[str]:
    """Yield each character together with its combining marks, such as ｶ with ﾞ."""
    start = 0
    for index in range(1, len(text)):
        if not is_attached(text[index]) and text[index - 1] != "\u200d":
            yield text[start:index]
            start = index
    if text:
        yield text[start:]


def is_attached(character: str) -> bool:
    """Whether a character is part of the one before it."""
    return character >= "\u0300" and (
        character in "ﾞﾟ\u200c\u200d"
        or "\u1160" <= character <= "\u11ff"
        or unicodedata.category(character).startswith("M")
    )
