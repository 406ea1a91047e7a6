"""Corrects Sudachi's morphemes for song lyrics: their boundaries first, then their readings.

Sudachi's small dictionary lacks most compounds, and it chooses a reading by part of speech alone.
JMdict supplies compounds and set phrases, and `contexts.txt` chooses by the neighbouring words.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from pipelines.song_analysis.readings import context_rules
from pipelines.song_analysis.readings.japanese import candidates, jmdict, kana, sudachi
from pipelines.song_analysis.readings.japanese.sudachi import Morpheme
from pipelines.song_analysis.readings.scripts import has_han

_PLACEHOLDER = "love"
_MAX_PHRASE_MORPHEMES = 5
_NOUN = ("名詞", "普通名詞", "一般", "*", "*", "*")
_NUMBER = ("名詞", "数詞", "*", "*", "*", "*")

# Looks at the morphemes from an index on. Returns how many it uses and what replaces them.
_Pass = Callable[[Sequence[Morpheme], int], tuple[int, Sequence[Morpheme]] | None]


def of(text: str, *, follows_a_word: bool = False) -> list[Morpheme]:
    """Return the text's morphemes. `follows_a_word`: a word in another script precedes it."""
    found = _tokenized(text, follows_a_word)
    for step in (_classical_adjective, _half_in_kana, _compound, _count):
        found = _rewritten(found, step)
    start = 0
    for index, morpheme in enumerate(found):
        end = start + len(morpheme.surface)
        if has_han(morpheme.surface):
            around = context_rules.context(text, start, end)
            found[index] = _by_rule(morpheme, around) or _by_frequency(morpheme)
        start = end
    return _rewritten(found, _set_phrase)


def _tokenized(text: str, follows_a_word: bool) -> list[Morpheme]:
    """Tokenize, and start afresh at a noun that Sudachi took for a suffix: 君 in 今君に."""
    # With a placeholder for that word, Sudachi sees the は of "loveはいらない" as a particle.
    found = list(sudachi.morphemes(_PLACEHOLDER + text)) if follows_a_word else []
    has_placeholder = found and found[0].surface == _PLACEHOLDER
    found = found[1:] if has_placeholder else list(sudachi.morphemes(text))
    pieces = [""]
    for index, morpheme in enumerate(found):
        if _is_false_suffix(found[index - 1] if index else None, morpheme):
            pieces.append("")
        pieces[-1] += morpheme.surface
    if len(pieces) == 1:
        return found
    return [morpheme for piece in pieces for morpheme in sudachi.morphemes(piece)]


def _is_false_suffix(previous: Morpheme | None, morpheme: Morpheme) -> bool:
    if morpheme.tags[0] != "接尾辞" or not has_han(morpheme.surface):
        return False
    if morpheme.surface == "君":
        return previous is None or previous.tags[2] != "人名"
    if previous is None or previous.is_numeral or len(morpheme.surface) > 1:
        return False
    listed = jmdict.entries(morpheme.surface)
    is_known = any(entry.reading == morpheme.reading for entry in listed)
    is_noun = any(entry.is_common and not entry.is_affix for entry in listed)
    return is_noun and not is_known and not jmdict.entries(previous.surface + morpheme.surface)


def _rewritten(found: Sequence[Morpheme], step: _Pass) -> list[Morpheme]:
    result: list[Morpheme] = []
    index = 0
    while index < len(found):
        used, replacement = step(found, index) or (1, [found[index]])
        result += replacement
        index += used
    return result


def _surface(span: Sequence[Morpheme]) -> str:
    return "".join(morpheme.surface for morpheme in span)


def _spans(found: Sequence[Morpheme], index: int) -> list[Sequence[Morpheme]]:
    """Return the runs of several morphemes that start at `index`, the longest first."""
    last = min(index + _MAX_PHRASE_MORPHEMES, len(found))
    return [found[index:end] for end in range(last, index + 1, -1)]


def _classical_adjective(
    found: Sequence[Morpheme], index: int
) -> tuple[int, list[Morpheme]] | None:
    """Rejoin forms such as 清き, which Sudachi lacks and splits into the name きよし and き."""
    stem, ending = found[index], _surface(found[index + 1 : index + 2])
    # After an ordinary noun, し is far more often a form of する.
    is_ending = ending == "き" or (ending in ("し", "く") and stem.is_name)
    if is_ending and candidates.needs_reading(stem.surface):
        for entry in sudachi.entries(stem.surface + "い"):
            if entry.tags[0] == "形容詞":
                reading = (entry.reading or "")[:-1] + ending
                return 2, [replace(entry, surface=stem.surface + ending, reading=reading)]
    return None


def _half_in_kana(found: Sequence[Morpheme], index: int) -> tuple[int, list[Morpheme]] | None:
    """Rejoin a noun whose last kanji is written in kana: 友がき for 友垣."""
    head = found[index]
    if head.tags[0] != "名詞" or not (head.reading and all(map(has_han, head.surface))):
        return None
    for span in _spans(found, index):
        tail, last = _surface(span[1:]), span[-1]
        following = found[index + len(span) : index + len(span) + 1]
        has_ending = any(m.tags[0] == "助動詞" or m.tags[1] == "接続助詞" for m in following)
        # Only where Sudachi's own split ends in a leftover: 君がいる is no noun.
        is_leftover = last.tags[0] == "名詞" or (last.tags[0] == "動詞" and len(last.surface) == 1)
        if len(tail) > 1 and kana.is_hiragana(tail) and is_leftover and not has_ending:
            reading = head.reading + tail
            for spelling in jmdict.spellings(reading):
                if spelling.startswith(head.surface) and all(map(has_han, spelling)):
                    return len(span), [Morpheme(_surface(span), spelling, reading, _NOUN)]
    return None


def _listed(span: Sequence[Morpheme]) -> tuple[str, Sequence[jmdict.JmdictEntry]]:
    """Return a span's dictionary form, and JMdict's entries for it."""
    last = span[-1]
    spelling = _surface(span[:-1]) + (last.base if last.inflects else last.surface)
    return spelling, jmdict.entries(spelling) if has_han(spelling) else ()


def _compound(found: Sequence[Morpheme], index: int) -> tuple[int, list[Morpheme]] | None:
    """Join morphemes that JMdict lists as one word: 誕生日, 三日月, 何気ない, 木の葉."""
    if found[index].is_function_word or (index and found[index - 1].is_numeral):
        return None
    for span in _spans(found, index):
        last, inner = span[-1], span[1:-1]
        is_count = all(m.is_numeral for m in span[:-1]) and (last.is_numeral or last.is_counter)
        is_split = any(m.is_function_word and (last.inflects or m.surface != "の") for m in inner)
        is_ending = last.is_function_word or last.base in ("する", "さ")
        if is_ending or is_count or is_split:
            continue
        spelling, entries = _listed(span)
        own = "".join(morpheme.reading or "" for morpheme in span)
        words = [entry.reading for entry in entries if not entry.is_phrase]
        words.sort(key=lambda reading: "ー" in reading)  # a spelling in katakana is no reading
        readings = [r for word in words if (r := _inflected(spelling, word, _surface(span)))]
        if readings:
            reading = own if own in readings else readings[0]
            is_head = last.tags[0] in ("名詞", "動詞", "形容詞") and not last.is_name
            tags = last.tags if is_head or last.inflects else _NOUN
            if span[0].tags[0] == "代名詞" and last.tags[0] == "接尾辞":
                tags = span[0].tags
            return len(span), [Morpheme(_surface(span), spelling, reading, tags)]
    return None


def _inflected(base: str, reading: str, surface: str) -> str | None:
    """Return the reading of `surface`, given that of its dictionary form."""
    shared = next(
        (at for at, pair in enumerate(zip(base, surface, strict=False)) if len(set(pair)) > 1),
        min(len(base), len(surface)),
    )
    old, new = kana.hiragana(base[shared:]), kana.hiragana(surface[shared:])
    if has_han(new) or not reading.endswith(old) or (base != surface and base.endswith("来る")):
        return None
    return reading.removesuffix(old) + new


def _count(found: Sequence[Morpheme], index: int) -> tuple[int, list[Morpheme]] | None:
    """Join a number and its counter, and read them together: 3日 is みっか."""
    end = index
    while end < len(found) and (found[end].is_numeral or found[end].surface == "何"):
        end += 1
    numeral = _surface(found[index:end])
    if not numeral or (numeral[0] == "何" and end - index == 1 and not found[index].is_numeral):
        return None
    counter = found[end] if end < len(found) else None
    if counter and not (counter.is_counter or counter.surface in candidates.NATIVE_COUNTERS):
        counter = None
    if "何" in numeral[1:] or (numeral == "何" and counter is None):
        return None
    if numeral.startswith("何") and counter and counter.surface in ("つ", "人") and end - index > 1:
        return None  # 何一つ is "not one", and no count
    span = found[index : end + bool(counter)]
    unit = (counter.surface, counter.reading or "") if counter else ()
    reading = candidates.read_number(numeral, *unit)
    listed = jmdict.entries(_surface(span)) if counter else ()
    if listed and reading not in [entry.reading for entry in listed]:
        reading = next((entry.reading for entry in listed if entry.is_common), reading)
    if reading is None and all(morpheme.reading for morpheme in span):
        reading = "".join(morpheme.reading or "" for morpheme in span)
    return len(span), [Morpheme(_surface(span), _surface(span), reading, _NUMBER)]


def _by_rule(morpheme: Morpheme, around: str) -> Morpheme | None:
    surface = morpheme.surface
    kanji = re.sub("[ぁ-ゖ]+$", "", surface)
    ending = surface.removeprefix(kanji)
    spelling = kanji + "-" if ending else kanji
    for rule in context_rules.matching(__package__, spelling, around.replace("_", "_" + ending)):
        reading = rule.reading + ending
        chosen = morpheme
        if reading != morpheme.reading:
            # The entry brings its own dictionary form: 行った is 行く or 行う.
            entries = [e for e in sudachi.entries(surface) if e.reading == reading]
            entries.sort(key=lambda e: (e.is_name, e.tags[0] != morpheme.tags[0]))
            if ending and not entries:
                continue
            is_usable = entries and not (entries[0].is_name or morpheme.is_numeral)
            chosen = entries[0] if is_usable else replace(morpheme, reading=reading)
        return replace(chosen, is_uncertain=rule.is_uncertain, is_settled=True)
    return None


def _by_frequency(morpheme: Morpheme) -> Morpheme:
    """Replace a rare reading of a noun by its common one, and mark a word that has several."""
    if morpheme.is_numeral or morpheme.tags[0] in ("接尾辞", "接頭辞"):
        return morpheme
    entries = [entry for entry in jmdict.entries(morpheme.base) if not entry.is_affix]
    forms = {e: _inflected(morpheme.base, e.reading, morpheme.surface) for e in entries}
    common = list(dict.fromkeys(form for e, form in forms.items() if form and e.is_common))
    is_usual = any(form == morpheme.reading and e.is_main for e, form in forms.items())
    if common and not (is_usual or morpheme.reading in common or morpheme.inflects):
        tags = _NOUN if morpheme.is_name else morpheme.tags
        return replace(morpheme, reading=common[0], tags=tags, is_uncertain=len(common) > 1)
    has_rival = any(reading != morpheme.reading for reading in common)
    return replace(morpheme, is_uncertain=has_rival or (morpheme.is_name and not is_usual))


def _set_phrase(found: Sequence[Morpheme], index: int) -> tuple[int, list[Morpheme]] | None:
    """Read the words of a phrase as JMdict does, and leave them separate: お腹が空く."""
    for span in _spans(found, index):
        # One word and its particle show nothing: 外に is listed, as ほかに.
        if sum(not morpheme.is_function_word for morpheme in span) < 2:
            continue
        spelling, entries = _listed(span)
        if not any(morpheme.is_function_word for morpheme in span):
            entries = [entry for entry in entries if entry.is_phrase]
        readings = [r for e in entries if (r := _inflected(spelling, e.reading, _surface(span)))]
        own = "".join(morpheme.reading or "" for morpheme in span)
        if readings == [own]:
            return len(span), [replace(morpheme, is_uncertain=False) for morpheme in span]
        if readings and own not in readings and (read := _with_reading(span, readings[0])):
            return len(span), read
    return None


def _with_reading(span: Sequence[Morpheme], reading: str) -> list[Morpheme] | None:
    """Divide a reading among morphemes. Return None if their kana do not show where."""
    shapes = (re.sub("[^ぁ-ゖー]+", ".+?", kana.hiragana(morpheme.surface)) for morpheme in span)
    pattern = "".join(f"({shape})" for shape in shapes)
    match = None if "?)(." in pattern else re.fullmatch(pattern, reading)
    if match is None:
        return None
    return [
        # Where a rule and the phrase disagree, either may be right.
        replace(m, reading=part, is_uncertain=m.is_settled and part != m.reading)
        for m, part in zip(span, match.groups(), strict=True)
    ]
