"""Distinguish a romanisation from a translation in Latin letters."""

import re
import unicodedata
from itertools import pairwise

from resources.lyric_files.scripts import HAN, HAN_CHARACTER, HANGUL, KANA

_ROMAJI = re.compile(
    r"(?:(?:t?ch|s?sh|t?ts|([kstpgdbzf])\1y?|[kgnhbpmr]y|[kgsztdnhbpmyrwfj])?[aiueo]|n|m(?=[bp]))++"
)
_PINYIN = re.compile(
    r"[a-z]{1,6}[1-6]|(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])?"
    r"(?:iao|uai|[iu]?a(?:ng?(?![aeiou])|[io])?|i?o(?:ng|u)|er(?![aeiou])|[ei](?:ng?(?![aeiou]))"
    r"|[uv](?:n(?![aeiou])|[eio])?|ei?|i[eu]?|o)"
)
_CYRILLIC = dict(
    zip(
        "абвгдеёжзийклмнопрстуфхцчшщыэюяіїє",
        "a b v g d e yo zh z i y k l m n o p r s t u f kh ts ch sh sch y e yu ya i yi ye".split(),  # noqa: SIM905
        strict=True,
    )
)
_SAMPLE = 120

ROMANIZED_SCRIPTS = (KANA, HANGUL, HAN, "CYRILLIC")


def likeness(latin: str, original: str, script: str) -> float:
    """From 0 to 1: how much `latin` looks like `original` spelled out."""
    original = original[:_SAMPLE]
    words = _words(latin[:_SAMPLE])
    # English words in the original are copied as they are, and tell nothing.
    borrowed = set(_words(original))
    words = [word for word in words if word not in borrowed]
    letters = "".join(words)
    if not letters:
        return 0.0
    if script == KANA:
        return sum(len(word) for word in words if _ROMAJI.fullmatch(word)) / len(letters)
    if script == HAN:
        return _pinyin_likeness(words, len(HAN_CHARACTER.findall(original)))
    spelled = set(pairwise("".join(map(_spelling, original.lower()))))
    written = set(pairwise(letters))
    return len(spelled & written) / max(1, len(written))


def _words(text: str) -> list[str]:
    unaccented = re.sub("[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text.lower()))
    return re.findall("[a-z]+[1-6]?", unaccented)


def _pinyin_likeness(words: list[str], characters: int) -> float:
    """Score how well the words split into pinyin syllables, one for each character."""
    parsed = [(word, _PINYIN.findall(word)) for word in words]
    syllables = sum(len(found) for word, found in parsed if "".join(found) == word)
    other_words = sum("".join(found) != word for word, found in parsed)
    return min(syllables, characters) / max(1, syllables + other_words, characters)


def _spelling(character: str) -> str:
    if "가" <= character <= "힣":
        # Unicode names each syllable by its sound: HANGUL SYLLABLE RANG.
        return unicodedata.name(character).split()[-1].lower()
    return _CYRILLIC.get(character, "")
