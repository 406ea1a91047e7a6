"""Japanese words of the size that a learner looks up, made from Sudachi's morphemes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

from pipelines.song_analysis.readings import dictionaries, plain
from pipelines.song_analysis.readings.japanese import candidates, jmdict, kana, romaji, sudachi
from pipelines.song_analysis.readings.japanese.sudachi import Morpheme
from pipelines.song_analysis.result import Word

_PARTS_OF_SPEECH = {
    "名詞": "noun", "代名詞": "pronoun", "動詞": "verb", "形容詞": "adjective",
    "形状詞": "adjective", "連体詞": "determiner", "副詞": "adverb", "接続詞": "conjunction",
    "感動詞": "interjection", "助詞": "particle", "助動詞": "auxiliary", "接頭辞": "prefix",
    "接尾辞": "suffix", "固有名詞": "name", "数詞": "number",
}  # fmt: skip
_INFLECTING = ("動詞", "形容詞", "助動詞")
_ENDINGS = frozenset({"て", "で", "ば", "たり", "だり", "ちゃ", "じゃ"})
_FREE_AUXILIARIES = frozenset({"だ", "です", "らしい", "なり", "べし", "じゃ", "や"})
# Sudachi learned from formal prose. These are the readings of speech and song.
_EVERYDAY = {
    ("私", "わたくし"): "わたし", ("明日", "あす"): "あした", ("言う", "ゆう"): "いう",
    ("日本", "にっぽん"): "にほん", ("正しき", "まさしき"): "ただしき",
}  # fmt: skip
_FAMILY = {"母": "かあ", "父": "とう", "兄": "にい", "姉": "ねえ", "婆": "ばあ", "爺": "じい"}
_HONORIFICS = ("さん", "ちゃん", "さま", "様")
_PLACEHOLDER = "love"
_MAX_COMBINATIONS = 32


def split(text: str, *, follows_a_word: bool = False) -> list[Word]:
    """Split text into words. `follows_a_word` means that a word in another script precedes it."""
    # With a placeholder for that word, Sudachi sees the は of "loveはいらない" as a particle.
    found = list(sudachi.morphemes(_PLACEHOLDER + text)) if follows_a_word else []
    has_placeholder = found and found[0].surface == _PLACEHOLDER
    found = found[1:] if has_placeholder else list(sudachi.morphemes(text))
    found = _with_classical_adjectives(found)
    groups: list[list[Morpheme]] = []
    for index, morpheme in enumerate(found):
        following = found[index + 1].surface if index + 1 < len(found) else ""
        morpheme = _as_sung(morpheme, following)
        if groups and _continues(groups[-1], morpheme):
            groups[-1].append(morpheme)
        else:
            groups.append([morpheme])
    return [_word(group) for group in groups]


def allowed(word: Word, proposed: str) -> str | None:
    """The proposed reading in hiragana, if the dictionaries allow it for this word."""
    reading = "".join(filter(str.isalnum, kana.hiragana(proposed)))
    if not kana.is_hiragana(reading):
        return None
    if reading in word.candidates or word.surface.isdecimal():  # 3 may be sung as スリー
        return reading
    return candidates.composed(word.surface, reading)


def meaning(word: Word) -> str | None:
    if not jmdict.is_installed():
        return None
    base = word.base or word.surface
    stem = candidates.stem(word.surface, kana.hiragana(word.reading or ""))
    pos = "copula" if base in ("だ", "です") else word.pos
    return dictionaries.short_meaning(
        jmdict.glosses(base, stem, pos)
        or jmdict.glosses(sudachi.standard_spelling(base.removesuffix("する")), stem, pos)
    )


def _with_classical_adjectives(found: Sequence[Morpheme]) -> list[Morpheme]:
    """Rejoin forms such as 清き, which Sudachi lacks and splits into the name きよし and き."""
    result: list[Morpheme] = []
    for morpheme in found:
        stem, ending = result[-1] if result else None, morpheme.surface
        # After an ordinary noun, し is far more often a form of する.
        is_ending = stem and (ending == "き" or (ending in ("し", "く") and stem.is_name))
        if stem and is_ending and (adjective := _adjective(stem.surface)):
            reading = (adjective.reading or "")[:-1] + ending
            result[-1] = replace(adjective, surface=stem.surface + ending, reading=reading)
        else:
            result.append(morpheme)
    return result


def _adjective(stem: str) -> Morpheme | None:
    entries = sudachi.entries(stem + "い") if candidates.needs_reading(stem) else ()
    return next((entry for entry in entries if entry.tags[0] == "形容詞"), None)


def _as_sung(morpheme: Morpheme, following: str) -> Morpheme:
    surface = morpheme.surface
    if surface in _FAMILY and following in _HONORIFICS:
        return replace(morpheme, reading=_FAMILY[surface])
    if surface == "何" and re.match("[かがもをにひよ]|$", following):
        return replace(morpheme, reading="なに")
    if surface == "如何" and following in ("に", "な", "なる", "ばかり", "ほど"):
        return replace(morpheme, reading="いか")
    everyday = _EVERYDAY.get((surface, morpheme.reading or ""))
    return replace(morpheme, reading=everyday) if everyday else morpheme


def _continues(group: Sequence[Morpheme], morpheme: Morpheme) -> bool:
    """Whether `morpheme` is an ending, a suffix or a counter of the word before it."""
    last, kind = group[-1], morpheme.tags[0]
    if not any(map(str.isalnum, morpheme.surface)) or not any(map(str.isalnum, last.surface)):
        return False
    if re.match("[ーｰぁぃぅぇぉゃゅょゝゞ々ﾞﾟ]|っ$", morpheme.surface):
        return True
    if last.tags[0] == "接頭辞":
        return kind not in ("助詞", "助動詞")
    if kind == "接尾辞":
        return last.tags[0] != "助詞"
    if last.is_numeral:
        is_native = morpheme.surface in candidates.NATIVE_COUNTERS
        return morpheme.is_numeral or morpheme.tags[2].startswith("助数詞") or is_native
    if last.tags[0] in _INFLECTING:
        if kind == "助動詞":
            # The past tense of 飛ぶ ends in だ too, but is no copula.
            return morpheme.base not in _FREE_AUXILIARIES or morpheme.tags[4] == "助動詞-タ"
        return morpheme.tags[1] in ("接続助詞", "副助詞") and morpheme.surface in _ENDINGS
    if last.tags[1] == "接続助詞":
        return len(group) > 1 and last.surface in ("て", "で") and morpheme.base == "いる"
    return morpheme.base == "する" and last.tags[2].startswith("サ変")


def _word(group: Sequence[Morpheme]) -> Word:
    surface = "".join(morpheme.surface for morpheme in group)
    if not any(map(str.isalnum, surface)):
        return plain.word(surface)
    readings = _readings(surface, group)
    base, pos = _headword(group)
    word = Word(surface=surface, base=base, pos=pos, candidates=readings)
    if not readings:
        return word
    read = {"reading": readings[0], "romanization": romaji.of_word(word, readings[0])}
    return word.model_copy(update={**read, "reading_source": "dictionary"})


def _readings(surface: str, group: Sequence[Morpheme]) -> tuple[str, ...]:
    """Every reading of a word, best guess first."""
    if not candidates.needs_reading(surface):
        return (kana.hiragana(surface),)
    parts = [_alternatives(morpheme) for morpheme in group]
    if group[0].is_numeral and (counted := _counted(group)):
        combined = [counted]
    else:
        combined = ["".join(choice) for choice in islice(product(*parts), _MAX_COMBINATIONS)]
    as_one_entry = candidates.listed(surface) if len(group) > 1 else ()
    return tuple(dict.fromkeys((*combined[:1], *as_one_entry, *combined[1:])))


def _alternatives(morpheme: Morpheme) -> list[str]:
    if not candidates.needs_reading(morpheme.surface):
        return [kana.hiragana(morpheme.surface)]
    entries = sudachi.entries(morpheme.surface)
    alike = [entry.reading for entry in entries if entry.tags[:2] == morpheme.tags[:2]]
    readings = (morpheme.reading, *alike, *candidates.listed(morpheme.surface))
    return list(dict.fromkeys(filter(None, readings)))


def _counted(group: Sequence[Morpheme]) -> str | None:
    length = next((index for index, part in enumerate(group) if not part.is_numeral), len(group))
    numeral = "".join(part.surface for part in group[:length])
    if length == len(group):
        return candidates.read_number(numeral)
    counter, *rest = group[length:]
    if not all(part.reading for part in (counter, *rest)):
        return None
    counted = candidates.read_number(numeral, counter.surface, counter.reading or "")
    return counted and counted + "".join(part.reading or "" for part in rest)


def _headword(group: Sequence[Morpheme]) -> tuple[str, str | None]:
    """The dictionary form and part of speech: 食べる for 食べていた, 僕たち for 僕たち."""
    before = ""
    for morpheme in group:
        if morpheme.tags[0] in _INFLECTING:
            return before + morpheme.base, _PARTS_OF_SPEECH[morpheme.tags[0]]
        before += morpheme.surface
    head = next((part for part in group if part.tags[0] != "接頭辞"), group[0])
    pos = _PARTS_OF_SPEECH.get(head.tags[1]) or _PARTS_OF_SPEECH.get(head.tags[0])
    return kana.full_width(before), pos
