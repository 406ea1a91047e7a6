"""Japanese words of the size that a learner looks up, made from Sudachi's morphemes."""

import re
from collections.abc import Sequence
from itertools import islice, product

from pipelines.song_analysis.readings import dictionaries, plain
from pipelines.song_analysis.readings.japanese import (
    candidates,
    jmdict,
    kana,
    morphemes,
    romaji,
    sudachi,
)
from pipelines.song_analysis.readings.japanese.sudachi import Morpheme
from pipelines.song_analysis.readings.scripts import has_han
from pipelines.song_analysis.result import Word

_PARTS_OF_SPEECH = {
    "名詞": "noun", "代名詞": "pronoun", "動詞": "verb", "形容詞": "adjective",
    "形状詞": "adjective", "連体詞": "determiner", "副詞": "adverb", "接続詞": "conjunction",
    "感動詞": "interjection", "助詞": "particle", "助動詞": "auxiliary", "接頭辞": "prefix",
    "接尾辞": "suffix", "固有名詞": "name", "数詞": "number",
}  # fmt: skip
_ENDINGS = frozenset({"て", "で", "ば", "たり", "だり", "ちゃ", "じゃ"})
_FREE_AUXILIARIES = frozenset({"だ", "です", "らしい", "なり", "べし", "じゃ", "や"})
_FILLERS = frozenset({"the", "and", "for", "one", "etc", "not"})
_MAX_KANA_PER_KANJI = 6
_MAX_COMBINATIONS = 32


def split(text: str, *, follows_a_word: bool = False) -> list[Word]:
    """Split text into words. `follows_a_word` means that a word in another script precedes it."""
    groups: list[list[Morpheme]] = []
    for morpheme in morphemes.of(text, follows_a_word=follows_a_word):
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


def plausible(word: Word, proposed: str) -> str | None:
    """Return a proposed reading that the dictionaries lack, if a lyricist could have written it.

    Such a reading is another word, as さだめ is for 運命, and keeps any ending that is written.
    A listed word that is read kanji by kanji, as in しょくべる for 食べる, is no word.
    """
    reading = "".join(filter(str.isalnum, kana.hiragana(proposed)))
    if not kana.is_hiragana(reading) or len(reading) > _MAX_KANA_PER_KANJI * len(word.surface):
        return None
    pieces = kana.furigana(word.surface, reading)
    if pieces is None:
        return None
    # A particle that the model left on the word is no part of the other word.
    last_text, last_reading = pieces[-1]
    bare = reading if last_reading else reading.removesuffix(kana.hiragana(last_text))
    is_word = _is_word(reading) or (word.pos not in ("verb", "adjective") and _is_word(bare))
    # The usual sung readings of one kanji are listed, so another must be related: not かわ for 山.
    if is_word and len(word.surface) == 1:
        is_word = _shares_a_meaning(word, (reading, *jmdict.spellings(reading)), reading)
    is_loan = _shares_a_meaning(word, [kana.katakana(reading)], reading)  # メロディー for 旋律
    return reading if is_word or is_loan or word.pos == "name" else None


def _shares_a_meaning(word: Word, spellings: Sequence[str], reading: str) -> bool:
    """True if a gloss of one of `spellings` has a word in common with a meaning of `word`."""
    other, own = (
        set(re.findall("[a-z]{3,}", " ".join(glosses).lower())) - _FILLERS
        for glosses in (
            [gloss for spelling in spellings for gloss in jmdict.glosses(spelling, reading, None)],
            (*jmdict.glosses(word.surface, "", None), word.meaning or ""),
        )
    )
    return bool(other & own)


def _is_word(reading: str) -> bool:
    if jmdict.entries(reading):
        return True
    words = split(reading)
    content = [word for word in words if word.pos not in ("particle", "determiner", "pronoun")]
    is_phrase = len(words) == 1 or len(content) <= 1 + any(w.surface == "の" for w in words)
    return is_phrase and bool(content) and all(jmdict.entries(word.base or "") for word in content)


def meaning(word: Word) -> str | None:
    base = word.base or word.surface
    own_pos, own = dictionaries.own_words(__package__, "grammar_words.txt").get(base, (None, None))
    if own and own_pos == word.pos:
        return own
    stem = candidates.stem(word.surface, kana.hiragana(word.reading or ""))
    pos = "copula" if base in ("だ", "です") else word.pos
    standard = sudachi.standard_spelling(base.removesuffix("する"))
    # A verb in kana has many homophones, and its standard spelling tells which one it is.
    if pos == "verb" and standard[-1:] == base[-1] and base in jmdict.readings(standard):
        base, stem = standard, base
    return dictionaries.short_meaning(
        jmdict.glosses(base, stem, pos) or jmdict.glosses(standard, stem, pos)
    )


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
    if last.inflects:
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
        return word.model_copy(update={"reading_status": "uncertain"})
    read = {"reading": readings[0], "romanization": romaji.of_word(word, readings[0])}
    status = "uncertain" if any(morpheme.is_uncertain for morpheme in group) else None
    return word.model_copy(
        update={**read, "reading_source": "dictionary", "reading_status": status}
    )


def _readings(surface: str, group: Sequence[Morpheme]) -> tuple[str, ...]:
    """Every reading of a word, best guess first."""
    if not candidates.needs_reading(surface):
        return (kana.hiragana(surface),)
    parts = [_alternatives(morpheme) for morpheme in group]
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


def _headword(group: Sequence[Morpheme]) -> tuple[str, str | None]:
    """The dictionary form and part of speech: 食べる for 食べていた, 僕たち for 僕たち."""
    before = ""
    for morpheme in group:
        if morpheme.inflects:
            return before + morpheme.base, _PARTS_OF_SPEECH[morpheme.tags[0]]
        before += morpheme.surface
    if len(group) == 1 and has_han(group[0].base):
        before = group[0].base
    head = next((part for part in group if part.tags[0] != "接頭辞"), group[0])
    pos = _PARTS_OF_SPEECH.get(head.tags[1]) or _PARTS_OF_SPEECH.get(head.tags[0])
    return kana.full_width(before), pos
