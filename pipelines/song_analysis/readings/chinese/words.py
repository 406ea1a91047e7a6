"""Chinese words with their pinyin, and the check of a proposed reading."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pipelines.song_analysis.readings import dictionaries, plain
from pipelines.song_analysis.readings.chinese import cedict, characters, pinyin
from pipelines.song_analysis.readings.scripts import HAN, has_han
from pipelines.song_analysis.result import Word

# Standing alone, these are not read as they most often are inside words.
_ALONE = {
    "得": "de", "着": "zhe", "长": "cháng", "为": "wèi", "只": "zhǐ", "地": "dì", "谁": "shéi",
    "啊": "a", "呀": "ya", "啦": "la", "吧": "ba", "哦": "ó", "干": "gān", "似": "sì", "子": "zǐ",
}  # fmt: skip
# Only a verb takes 着, 了, 过 or 得, so before them these have their verb's reading.
_BEFORE_AN_ENDING = {
    "长": "zhǎng", "数": "shǔ", "种": "zhòng", "弹": "tán", "背": "bēi", "还": "huán", "教": "jiāo",
}  # fmt: skip
_GRAMMAR = {
    "particle": "的 了 着 得 吗 吧 呢 啊 呀 啦 嘛 之",
    "pronoun": "我 你 妳 您 他 她 它 我们 你们 他们 她们 它们 咱们 自己 谁 什么 这 那",
    "adverb": "不 也 都 就 很 又 再 才 最 已经",
    "conjunction": "和 与 但 但是 可是 因为 所以 如果 虽然 而 或",
}
_PARTS_OF_SPEECH = {word: pos for pos, words in _GRAMMAR.items() for word in words.split()}
_SANDHI = {"一": ("yī", "yí", "yì", "yi"), "不": ("bù", "bú", "bu"), "儿": ("r", "er", "ér")}
_NUMERALS = frozenset("一二两三四五六七八九十几每这那")
_PRONOUNS = frozenset(_GRAMMAR["pronoun"].split())

# CC-CEDICT has no frequencies. These characters are nearly always words by themselves, which
# settles ties such as 我的 + 确 against 我 + 的确.
_STAND_ALONE = frozenset("的了着是在我你妳他她它不也都就和与把被让给又很吗吧呢啊呀这那有")
# Headwords that a lyric almost always means as two words: 都会 is "will all", not "metropolis".
_USUALLY_TWO_WORDS = ("都会", "中的", "我去", "我人", "美的", "得了", "到了", "着花", "不想")


def split(text: str) -> list[Word]:
    words: list[Word] = []
    for run in filter(None, re.split(f"([{HAN}]+)", text)):
        if not has_han(run):
            words += plain.split(run)
            continue
        surfaces = segment(run)
        around = ["", *map(to_simplified, surfaces), ""]
        for index, surface in enumerate(surfaces):
            words.append(_word(surface, _in_context(*around[index : index + 3])))
    return words


def allowed(word: Word, proposed: str) -> str | None:
    """The proposed reading with tone marks, if the dictionaries allow it for this word."""
    syllables = pinyin.syllables(proposed)
    if syllables is None:
        return None
    if word.surface.isdecimal():
        return " ".join(syllables)
    if len(syllables) != len(word.surface) or not re.fullmatch(f"[{HAN}]+", word.surface):
        return None
    has_tones = any(map(pinyin.tone, syllables))
    accepted: list[str] = []
    for part in segment(word.surface):
        start = len(accepted)
        given_part = syllables[start : start + len(part)]
        options = [reading.split() for reading in _candidates(part)]
        if not options or given_part in options:
            accepted += given_part
        elif not has_tones:
            # Pinyin without tones can still choose among the readings, but cannot give one.
            alike = [
                option for option in options if list(map(pinyin.toneless, option)) == given_part
            ]
            if not alike:
                return None
            accepted += alike[0]
        elif any(_is_variant(part, option, given_part, start) for option in options):
            accepted += given_part
        else:
            return None
    return " ".join(accepted)


def meaning(word: Word) -> str | None:
    entry = _entry(word.surface, word.reading or "")
    if entry and entry.variant_of:
        entry = _entry(entry.variant_of, entry.reading) or entry
    return dictionaries.short_meaning(entry.glosses) if entry else None


def _is_variant(word: str, listed: Sequence[str], given_part: Sequence[str], start: int) -> bool:
    """Whether `given_part` differs from `listed` only by sandhi and neutral tones."""
    return all(
        given == syllable
        or given in _SANDHI.get(characters.simplified(character), ())
        or (index > 0 and given == pinyin.toneless(syllable))
        or (syllable == pinyin.toneless(given) and given in characters.readings(character))
        for index, (character, syllable, given) in enumerate(
            zip(word, listed, given_part, strict=True), start
        )
    )


def _in_context(before: str, word: str, after: str) -> str | None:
    """The reading of a lone character, where its neighbours tell."""
    if word == "地" and len(before) > 1 and after and after != "的":
        return "de"
    if word == "得" and (before in _PRONOUNS or before in ("还", "就", "也", "都", "总")):
        return "děi"
    if word == "只" and before[-1:] in _NUMERALS:
        return "zhī"
    if word in _BEFORE_AN_ENDING and after in ("着", "了", "过", "得"):
        return _BEFORE_AN_ENDING[word]
    return _ALONE.get(word)


@lru_cache(maxsize=4096)
def _word(surface: str, preferred: str | None) -> Word:
    readings = sorted(_candidates(surface), key=lambda reading: reading != preferred)
    if not readings:
        return plain.word(surface)
    return Word(
        surface=surface,
        base=surface,
        reading=readings[0],
        romanization=pinyin.as_one_word(readings[0]),
        pos=_part_of_speech(surface, _entry(surface, readings[0])),
        reading_source="dictionary",
        candidates=tuple(readings),
    )


@lru_cache(maxsize=4096)
def _candidates(surface: str) -> tuple[str, ...]:
    entries = find_entries(surface)
    readings = list(dict.fromkeys(entry.reading for entry in entries))
    simplified = to_simplified(surface)
    if len(surface) == 1:
        by_use = characters.readings(simplified) + characters.readings(surface)
        # A Traditional character can have fewer readings than its Simplified form: 髮, 发.
        readings = [*(r for r in by_use if r in readings), *readings, *characters.readings(surface)]
    elif len(readings) > 1 and (usual := characters.usual_reading(simplified)) in readings:
        readings.insert(0, usual)
    elif len(readings) == 1 and (full := _with_full_tone(surface, readings[0])):
        readings.insert(0, full)
    readings += (reading for entry in entries for reading in entry.other_readings)
    return tuple(r for r in dict.fromkeys(readings) if len(r.split()) == len(surface))


def _with_full_tone(surface: str, reading: str) -> str | None:
    """Restore a neutral tone from the word's first two characters, if they mean the same.

    CC-CEDICT has mò li huā, but mò lì for 茉莉, which is what is sung.
    """
    syllables = reading.split()
    heads = (
        find_entries(surface[:2]) if len(syllables) > 2 and not pinyin.tone(syllables[1]) else ()
    )
    if len(heads) != 1 or heads[0].glosses[:1] != find_entries(surface)[0].glosses[:1]:
        return None
    return " ".join((heads[0].reading, *syllables[2:]))


def _entry(surface: str, reading: str) -> cedict.CedictEntry | None:
    """Return the entry with this reading, or else the nearest one."""
    return min(
        find_entries(surface),
        key=lambda entry: (
            reading != entry.reading and reading not in entry.other_readings,
            pinyin.toneless(reading) != pinyin.toneless(entry.reading),
        ),
        default=None,
    )


def _part_of_speech(surface: str, entry: cedict.CedictEntry | None) -> str | None:
    """CC-CEDICT gives none, but its wording shows verbs, names and measure words."""
    if entry is None or not entry.glosses:
        return None
    if entry.glosses[0].startswith("to "):
        return "verb"
    if entry.glosses[0].startswith("classifier for"):
        return "measure word"
    return "name" if entry.is_name else _PARTS_OF_SPEECH.get(to_simplified(surface))


def segment(text: str) -> list[str]:
    """Split Chinese characters into the fewest words, counting a name as slightly more than one."""
    best: list[tuple[float, int]] = [(0.0, 0)] * (len(text) + 1)
    for start in reversed(range(len(text))):
        alone = 0.7 if characters.simplified(text[start]) in _STAND_ALONE else 1.0
        best[start] = (best[start + 1][0] + alone, start + 1)
        for end in range(start + 2, len(text) + 1):
            word = text[start:end]
            if not (cedict.starts_a_word(word) or cedict.starts_a_word(to_simplified(word))):
                break
            found = find_entries(word)
            if found and found[0].simplified not in _USUALLY_TWO_WORDS:
                cost = best[end][0] + (1.5 if found[0].is_minor else 1.0)
                if cost < best[start][0] - 1e-9:
                    best[start] = (cost, end)
    words, start = [], 0
    while start < len(text):
        words.append(text[start : best[start][1]])
        start = best[start][1]
    return words


def find_entries(word: str) -> tuple[cedict.CedictEntry, ...]:
    """A word's entries, also when it is written with variant characters or in mixed script."""
    return cedict.entries(word) or cedict.entries(to_simplified(word))


def to_simplified(text: str) -> str:
    return "".join(map(characters.simplified, text))
