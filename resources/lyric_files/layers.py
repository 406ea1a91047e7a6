"""Classify each row of a cue as sung text, translation or romanisation.

One cue says little: a kanji-only line looks Chinese, and a second row may be a second singer. So
the layout is inferred from the whole song, and then applied to each cue.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from resources.lyric_files.language import (
    HAN,
    HAN_CHARACTER,
    HANGUL,
    KANA,
    LATIN,
    NO_LETTERS,
    are_different_languages,
    language_of,
    main_script,
    script_of,
)
from resources.lyric_files.lyrics import Layer, LyricCue, LyricRow
from resources.translation import N_

_SAMPLE_CUES = 300
_ROMANIZED_COLUMN = 0.68
_ROMANIZED_ROW = 0.3
_ROMAJI = re.compile(
    r"(?:(?:t?ch|s?sh|t?ts|([kstpgdbzf])\1y?|[kgnhbpmr]y|[kgsztdnhbpmyrwfj])?[aiueo]|n|m(?=[bp]))++"
)
_PINYIN = re.compile(
    r"[a-z]{1,6}[1-6]|(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])?"
    r"(?:iao|uai|[iu]?a(?:ng?(?![aeiou])|[io])?|i?o(?:ng|u)|er(?![aeiou])|[ei](?:ng?(?![aeiou]))"
    r"|[uv](?:n(?![aeiou])|[eio])?|ei?|i[eu]?|o)"
)
_SPELLINGS = "a b v g d e yo zh z i y k l m n o p r s t u f kh ts ch sh sch y e yu ya i yi ye"
_CYRILLIC = dict(zip("абвгдеёжзийклмнопрстуфхцчшщыэюяіїє", _SPELLINGS.split(), strict=True))
_SAMPLE_CHARACTERS = 120

ROMANIZED_SCRIPTS = (KANA, HANGUL, HAN, "CYRILLIC")


@dataclass(frozen=True)
class _Layout:
    """How a bilingual song arranges its rows."""

    original: str
    translations: frozenset[str]
    original_is_last: bool


def assign_layers(
    cues: list[LyricCue], language: str | None, warnings: list[str]
) -> list[LyricCue]:
    """The cues with translations and romanisations marked. Unmarked rows are sung."""
    cues = [_apply_style_names(cue) for cue in cues]
    if all(len(_unmarked_rows(cue)) < 2 for cue in cues):
        return cues
    romanized, columns = _find_romanization(cues)
    if columns:
        cues = [_mark_romanization(cue, romanized, columns) for cue in cues]
    layout = _find_layout(cues, language, romanized, warnings)
    return [_mark_translation(cue, layout) for cue in cues] if layout else cues


def _unmarked_rows(cue: LyricCue) -> list[LyricRow]:
    return [row for row in cue.rows if row.layer is None]


def _marked(cue: LyricCue, rows: list[LyricRow], layer: Layer) -> LyricCue:
    # By identity, since a translation can equal its line.
    chosen = set(map(id, rows))
    marked = (row._replace(layer=layer) if id(row) in chosen else row for row in cue.rows)
    return LyricCue(cue.start_ms, tuple(marked))


def _apply_style_names(cue: LyricCue) -> LyricCue:
    """Mark unnamed rows in another script as translations, if a style names the original."""
    if any(row.layer == "original" for row in cue.rows):
        sung = {script_of(row.text) for row in cue.rows if row.layer == "original"}
        others = [row for row in _unmarked_rows(cue) if script_of(row.text) not in sung]
        return _marked(cue, others, "translation")
    return cue


def _latin_likenesses(cue: LyricCue, script: str) -> list[tuple[LyricRow, float]]:
    rows = [(row, script_of(row.text)) for row in _unmarked_rows(cue)]
    wanted = (KANA, HAN) if script == KANA else (script,)
    original = " ".join(row.text for row, its in rows if its in wanted)
    if not original:
        return []
    return [(row, likeness(row.text, original, script)) for row, its in rows if its == LATIN]


def _find_romanization(cues: list[LyricCue]) -> tuple[str, set[int]]:
    """The script that is romanised, and which of a cue's Latin rows do it."""
    sample = cues[:_SAMPLE_CUES]
    present = Counter(s for cue in sample for s in {script_of(r.text) for r in _unmarked_rows(cue)})
    for script in filter(present.get, ROMANIZED_SCRIPTS):
        scores = defaultdict(list)
        for cue in sample:
            for column, (_, score) in enumerate(_latin_likenesses(cue, script)):
                scores[column].append(score)
        columns = {column for column, found in scores.items() if fmean(found) >= _ROMANIZED_COLUMN}
        if columns and len(scores[min(columns)]) * 3 >= present[script]:
            return script, columns
    return NO_LETTERS, set()


def _mark_romanization(cue: LyricCue, script: str, columns: set[int]) -> LyricCue:
    rows = _unmarked_rows(cue)
    # An English line is its own romanisation.
    for index, row in enumerate(rows[1:3], 1):
        if script_of(row.text) == LATIN and row.text.lower() == rows[index - 1].text.lower():
            return _marked(cue, [row], "romanization")
    chosen = [
        row
        for column, (row, score) in enumerate(_latin_likenesses(cue, script))
        if score >= _ROMANIZED_ROW and column in columns
    ]
    return _marked(cue, chosen, "romanization")


def _find_layout(
    cues: list[LyricCue], language: str | None, romanized: str, warnings: list[str]
) -> _Layout | None:
    texts = [[row.text for row in _unmarked_rows(cue)] for cue in cues]
    stacks = [rows for rows in texts if len(rows) > 1]
    if not stacks:
        return None
    is_common = len(stacks) * 2 > len(cues)
    stacks = stacks[:_SAMPLE_CUES]
    alone = {script_of(rows[0]) for rows in texts if len(rows) == 1}
    first, last = [rows[0] for rows in stacks], [rows[-1] for rows in stacks]
    top, bottom = main_script(first), main_script(last)
    if top == bottom:
        if not (is_common and are_different_languages(first, last)):
            return None
    elif NO_LETTERS in (top, bottom) or (not is_common and _is_mixed(cues, top, bottom, alone)):
        return None

    if language:
        original_is_last = language_of(last) == language != language_of(first)
    elif romanized in (top, bottom) and top != bottom:
        original_is_last = romanized == bottom
    else:
        # Chinese subtitlers put the translation on top. Lines that they left alone show it.
        original_is_last = top == HAN and top not in alone and bottom in alone - {LATIN}
        if not original_is_last and top in (HAN, LATIN) and bottom in (KANA, HANGUL):
            ours, theirs = language_of(first), language_of(last)
            warnings.append(
                N_(
                    "Each line comes in two languages, and the first ({first}) was taken as the "
                    "one that is sung. If the song is in {other}, give --from {code}."
                ).format(first=ours, other=theirs, code=theirs)
            )
    original, translation = (bottom, top) if original_is_last else (top, bottom)
    between = Counter(s for rows in stacks for s in set(map(script_of, rows[1:-1])))
    further = {s for s, count in between.items() if count * 2 > len(stacks) and s != original}
    return _Layout(original, frozenset({translation, *further}), original_is_last)


def _is_mixed(cues: list[LyricCue], top: str, bottom: str, alone: set[str]) -> bool:
    """Whether a second script in a few cues is part of the song, and not a partial translation."""
    if {top, bottom} == {KANA, HAN} or bottom == LATIN:
        # A long line is often wrapped just before its English words or its last kanji.
        last = [cue.rows[-1] for cue in cues if len(cue.rows) > 1]
        is_wrapped = len(last) < 3 and all(row.joiner == "\n" for row in last)
        return is_wrapped or bottom == KANA or bottom in alone
    return {top, bottom} <= alone


def _mark_translation(cue: LyricCue, layout: _Layout) -> LyricCue:
    rows = _unmarked_rows(cue)
    if len(rows) < 2:
        return cue
    if layout.original_is_last:
        rows.reverse()
    allowed = layout.translations | {NO_LETTERS} | ({HAN} if KANA in layout.translations else set())
    scripts = [script_of(row.text) for row in rows]
    fitting = [row for row, script in zip(rows, scripts, strict=True) if script in allowed]
    middle = (len(rows) + 1) // 2
    # English or kanji-only rows of the original look like its translation. Position settles those.
    overlaps = len(layout.translations) == 1 and (
        LATIN in allowed or (HAN in allowed and layout.original == KANA)
    )
    if len(fitting) == len(rows) or (overlaps and len(fitting) > middle):
        fitting = rows[middle:]
    elif not fitting and len(rows) == 2 and scripts[1] != layout.original:
        # "Oh yeah" is left as it is by most translators.
        fitting = rows[1:] if rows[0].text == rows[1].text else []
    return _marked(cue, fitting, "translation")


def likeness(latin: str, original: str, script: str) -> float:
    """From 0 to 1: how much `latin` looks like `original` spelled out."""
    original = original[:_SAMPLE_CHARACTERS]
    words = _words(latin[:_SAMPLE_CHARACTERS])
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
