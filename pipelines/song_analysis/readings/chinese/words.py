"""Chinese words with their pinyin, and the check of a proposed reading."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from pipelines.song_analysis.readings import context_rules, dictionaries, plain
from pipelines.song_analysis.readings.chinese import cedict, characters, pinyin
from pipelines.song_analysis.readings.scripts import HAN, has_han
from pipelines.song_analysis.result import ReadingStatus, Word

_GRAMMAR = {
    "particle": "的 了 着 得 吗 吧 呢 啊 呀 啦 嘛 之",
    "pronoun": "我 你 妳 您 他 她 它 我们 你们 他们 她们 它们 咱们 自己 谁 什么 这 那",
    "adverb": "不 也 都 就 很 又 再 才 最 已经",
    "conjunction": "和 与 但 但是 可是 因为 所以 如果 虽然 而 或",
}
_PARTS_OF_SPEECH = {word: pos for pos, words in _GRAMMAR.items() for word in words.split()}
_SANDHI = {"一": ("yī", "yí", "yì", "yi"), "不": ("bù", "bú", "bu"), "儿": ("r", "er", "ér")}

# CC-CEDICT has no frequencies. These characters are nearly always words by themselves, which
# settles ties such as 我的 + 确 against 我 + 的确.
_STAND_ALONE = frozenset("的了着是在我你妳他她它不也都就和与把被让给又很吗吧呢啊呀这那有")
# Headwords that a lyric almost always means as two words: 都会 is "will all", not "metropolis".
_RARE_AS_WORDS = """
    都会 中的 我去 我人 美的 得了 到了 着花 不想 你我 中弹 着手 了得 得着 过得 得中 到得 得要 要得
    在地 要地 会长 长多 起种 人种 没种 弹花 在教 高教 成教 在行 行好 一行 中行 心重 重地 了了
    要着 花着 为上 有为 人为 大为 着数 和数 得数 高数 大数 真数 上都 中都 花都 高干 天干 转好 转去
    转会 大转 中调 地调 人相 乐都 在朝 朝中 中朝 来朝 了当 过当 两当 不大 中转 不着
"""
_USUALLY_TWO_WORDS = frozenset(_RARE_AS_WORDS.split())
_RARE_SENSE = re.compile(r"\((?:classical|literary|onom\.)\)")
_MAX_FURTHER_LENGTH = 4


def split(text: str) -> list[Word]:
    words: list[Word] = []
    for run in filter(None, re.split(f"([{HAN}]+)", text)):
        words += _in_context(segment(run)) if has_han(run) else plain.split(run)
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


def plausible(word: Word, proposed: str) -> str | None:
    """Return proposed pinyin that the dictionaries lack, if a singer could use it.

    Songs and regions change tones, and a name or a rare compound may use any of a character's
    readings. A listed word is not read with another of them: 音乐 is never yīn lè.
    """
    given = pinyin.syllables(proposed) or []
    if len(given) != len(word.surface) or not any(map(pinyin.tone, given)):
        return None
    entries = find_entries(word.surface) if len(given) > 1 else ()
    is_listed = any(not entry.is_minor for entry in entries)
    for at, (character, syllable) in enumerate(zip(word.surface, given, strict=True)):
        known = [e.reading.split()[at] for e in entries if len(e.reading.split()) == len(given)]
        if not is_listed:
            known += _candidates(character)
        if pinyin.toneless(syllable) not in map(pinyin.toneless, known):
            return None
    return " ".join(given)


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


def _in_context(surfaces: Sequence[str]) -> Iterator[Word]:
    """Read each word of a run of characters, choosing by its neighbours where there is a choice."""
    line = to_simplified("".join(surfaces))
    classes = "".join(map(_word_class, surfaces))
    start = 0
    for index, surface in enumerate(surfaces):
        options = _candidates(surface)
        is_uncertain = has_rival_readings(surface)
        by_class = [context_rules.context(classes, index, index + 1)] if len(surface) == 1 else []
        for at in range(len(surface)):
            if len({option.split()[at] for option in options}) < 2:
                continue
            around = context_rules.context(line, start + at, start + at + 1)
            for rule in context_rules.matching(__package__, line[start + at], around, *by_class):
                agreeing = tuple(option for option in options if option.split()[at] == rule.reading)
                # A character's usual reading says little about a longer word.
                if agreeing and (rule.context or len(surface) == 1):
                    options, is_uncertain = agreeing, rule.is_uncertain
                    break
        yield _word(surface, options[0] if options else None, is_uncertain or not options)
        start += len(surface)


def _word_class(surface: str) -> str:
    if _word(surface, None, False).pos == "verb":
        return "V"
    return "W" if len(surface) > 1 else "w"


def has_rival_readings(surface: str) -> bool:
    """True if the word has ordinary entries that differ by more than a neutral tone."""
    entries = [entry for entry in find_entries(surface) if not entry.is_minor]
    # An entry with far fewer senses than the fullest is a rare use: 雨 as yù.
    readings = [e.reading.split() for e in entries if _is_rival(e, entries[0])]
    return any(
        first != second and pinyin.toneless(first) != second and pinyin.toneless(second) != first
        for other in readings[1:]
        for first, second in zip(readings[0], other, strict=False)
    )


def _is_rival(entry: cedict.CedictEntry, fullest: cedict.CedictEntry) -> bool:
    is_literary = any("literary" in gloss for gloss in entry.glosses[:1])
    return 2 * len(entry.glosses) >= len(fullest.glosses) and not is_literary


@lru_cache(maxsize=4096)
def _word(surface: str, preferred: str | None, is_uncertain: bool) -> Word:
    readings = sorted(_candidates(surface), key=lambda reading: reading != preferred)
    status: ReadingStatus | None = "uncertain" if is_uncertain else None
    if not readings:
        return plain.word(surface).model_copy(update={"reading_status": status})
    return Word(
        surface=surface,
        base=surface,
        reading=readings[0],
        romanization=pinyin.as_one_word(readings[0]),
        pos=_part_of_speech(surface, _entry(surface, readings[0])),
        reading_source="dictionary",
        candidates=tuple(readings),
        reading_status=status,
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
    if len(surface) == 3 and re.match("[^不]得", simplified) and readings:
        readings.insert(0, readings[0].replace(" dé ", " de "))  # 看得见, as the grammars have it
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
            entry.is_minor or bool(entry.glosses and _RARE_SENSE.match(entry.glosses[0])),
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


def segment(text: str, also: Collection[str] = ()) -> list[str]:
    """Split Chinese characters into the fewest words, counting a name as slightly more than one.

    `also` lists further words, which win a tie.
    """
    best: list[tuple[float, int]] = [(0.0, 0)] * (len(text) + 1)
    for start in reversed(range(len(text))):
        alone = 0.7 if characters.simplified(text[start]) in _STAND_ALONE else 1.0
        best[start] = (best[start + 1][0] + alone, start + 1)
        for end in range(start + 1, min(start + _MAX_FURTHER_LENGTH, len(text)) + 1):
            if text[start:end] in also:
                best[start] = min(best[start], (best[end][0] + 0.6, end))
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
