"""Spells Chinese, Japanese and other text by its sound, so that misheard words still match."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

_KANA = re.compile(r"[ぁ-ゖァ-ヺ]")
_HAN = re.compile(r"[㐀-鿿]")
_DOUBLED = re.compile(r"(.)\1+")
# Sounds that singing blurs, in pinyin too: zh and z, ch and c, -ng and -n.
_ALIKE_PAIRS = (("ph", "f"), ("ng", "n"), ("qu", "k"))
_ALIKE = str.maketrans("cqzvyw", "kksbiu", "h")
_MAX_JAPANESE_LENGTH = 4000


def phonetic(lines: Sequence[str], *, japanese: bool | None = None) -> list[str]:
    """Spell each line in lower-case letters. All lines together decide if kanji are Japanese."""
    lines = [unicodedata.normalize("NFKC", line) for line in lines]
    if _is_japanese("".join(lines)) if japanese is None else japanese:
        tokenizer = _japanese_dictionary().tokenizer()
        lines = [_in_kana(line, tokenizer) for line in lines]
    return [_blurred("".join(map(_letters, line))) for line in lines]


def spellings(title: str) -> set[str]:
    """Return every way a title may sound, since one in kanji alone may be either language."""
    languages = (False, True) if _HAN.search(title) else (False,)
    return {phonetic([title], japanese=japanese)[0] for japanese in languages} - {""}


def title_key(title: str) -> str:
    """Reduce a title to what stays the same however it is typed: no case, script or punctuation."""
    plain = simplified(unicodedata.normalize("NFKC", title)).casefold()
    return "".join(filter(str.isalnum, plain)) or plain


def simplified(text: str) -> str:
    """Return the text in simplified characters, one for one, so that offsets stay the same."""
    return _HAN.sub(lambda han: _converter("t2s").convert(han[0])[:1], text)


def japanese_words(text: str) -> list[Any]:
    """Split Japanese into Sudachi's morphemes."""
    return list(_japanese_dictionary().tokenizer().tokenize(text))


def _is_japanese(text: str) -> bool:
    han = len(_HAN.findall(text))
    return han > 0 and len(_KANA.findall(text)) * 4 > han


def _in_kana(line: str, tokenizer: Any) -> str:
    if not _HAN.search(line):
        return line
    return "".join(
        (_HAN.search(word.surface()) and word.reading_form()) or word.surface()
        for word in tokenizer.tokenize(line[:_MAX_JAPANESE_LENGTH])
    )


def _blurred(letters: str) -> str:
    for written, heard in _ALIKE_PAIRS:
        letters = letters.replace(written, heard)
    return _DOUBLED.sub(r"\1", letters.translate(_ALIKE))


@cache
def _letters(character: str) -> str:
    if _HAN.match(character):
        return _pinyin(character)
    if _KANA.match(character) or "가" <= character <= "힣":
        # Unicode names these by their sound: KATAKANA LETTER KA, HANGUL SYLLABLE HAN.
        sound = unicodedata.name(character).rpartition(" ")[2].lower()
        return "" if character in "っッ" else sound
    parts = unicodedata.normalize("NFKD", character.casefold())
    return "".join(part for part in parts if part.isalnum() and part != "ー")


def _pinyin(character: str) -> str:
    from pypinyin import lazy_pinyin

    # Without tones, which a melody overrides.
    return "".join(lazy_pinyin(_converter("tw2s").convert(character)))


@cache
def _converter(name: str) -> Any:
    import opencc

    return opencc.OpenCC(name)


@cache
def _japanese_dictionary() -> Any:
    from sudachipy import Dictionary

    return Dictionary(dict="small")
