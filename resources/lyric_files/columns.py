"""Split rows that hold a line and its translation, with a tab, a bar or a wide space between.

A song may itself change language in mid-line, so no row is judged alone. Rows are split only when
most of them have the same separator, and the text after it could translate the text before it.
"""

import re
from collections import Counter
from statistics import median

from resources.lyric_files.language import (
    HAN,
    HAN_CHARACTER,
    HANGUL,
    KANA,
    KANA_CHARACTER,
    LATIN,
    NO_LETTERS,
    are_different_languages,
    main_script,
    script_of,
)
from resources.lyric_files.layers import likeness
from resources.lyric_files.lyrics import LyricCue, LyricRow, ParsedFile, name_rows
from resources.translation import N_

_THIN_SPACE = "\u2002-\u200a\u202f"
# These two stand for a tab and for several spaces, which a row's text has as one space.
_TAB, _SPACES = "\t", "\n"
_GAP = re.compile(r"[ \t\xa0]+")
# A bar with a space on both sides is the timeline's, and one before 本気《マジ》 starts a reading.
_BAR = r"(?:(?<! )[|｜]|[|｜](?! ))(?![^|｜]{1,12}《)[|｜]?"
_DELIBERATE = [re.compile(rf"(\s?(?:{each})\s?)") for each in (_TAB, _BAR, f"[{_THIN_SPACE}]+")]
_WIDE_SPACE = re.compile(rf"(\s{{2,}}|[{_SPACES}{_TAB}])")
# A change of script after one space or bracket. That is too little to split on.
_SCRIPT_CHANGE = re.compile(
    r"(?<=[^\x00-\u024f])([ 　/(（【]+)(?=[A-Za-z][\x00-\u024f’…）】]*+$)"
    r"|(?<=[ぁ-ヿ가-힣\u3400-\u9fff])([ 　/(（【]+)(?=[\u3400-\u9fff][^ぁ-ヿ가-힣]*+$)"
)
_HANGUL_CHARACTER = re.compile("[가-힣]")
_SAMPLE_ROWS = 300
_MAX_COLUMNS = 3
# The least `_length` of an English translation, as a multiple of its line's.
_SHORTEST_ENGLISH = {KANA: 1.25, HAN: 1.1, HANGUL: 0.95}


def with_gaps(raw: str) -> str:
    """Return `trimmed(raw)` with its tabs and runs of spaces marked, or "" if it has none."""
    if "  " not in raw and "\t" not in raw and "\xa0" not in raw:
        return ""
    return _GAP.sub(lambda g: _TAB if "\t" in g[0] else _SPACES if g[0][1:] else " ", raw).strip()


def split_columns(cues: list[LyricCue], parsed: ParsedFile) -> list[LyricCue]:
    """Give each column a row of its own. Which of them is sung is decided later."""
    rows = [cue.rows[0] for cue in cues if len(cue.rows) == 1 and not cue.rows[0].layer]
    if len(rows) * 2 <= len(cues):
        return cues
    sample = list({row.text: row for row in rows}.values())[:_SAMPLE_ROWS]
    unsure: list[LyricRow] = []
    for separator in (*_DELIBERATE, _WIDE_SPACE):
        table = {row: cells for row in sample if (cells := _parts(row, separator)[::2])[1:]}
        if _has_columns(table, sample, is_deliberate=separator is not _WIDE_SPACE):
            return _split(cues, set(rows), separator, list(table.values()), parsed)
        mixed = [row for row, cells in table.items() if _changes_script(cells)]
        if separator is not _WIDE_SPACE or len(mixed) * 3 > len(sample):
            unsure += mixed
    loose = {row: cells for row in sample if (cells := _at_script_change(row.text))}
    if len(sample) > 2 and _has_columns(loose, sample, is_deliberate=False):
        unsure += [row for row in loose if " | " not in row.text and " / " not in row.text]
    _warn_of_whole_rows(unsure, parsed)
    return cues


def _parts(row: LyricRow, separator: re.Pattern[str]) -> list[str]:
    """Return the row's cells with the separators between them, still with gaps marked."""
    start = _unmarked(row.gaps).find(row.text)
    parts = separator.split(row.gaps[start : start + len(row.text)] if start >= 0 else row.text)
    return parts if all(cell.strip() for cell in parts[::2]) else [row.text]


def _unmarked(text: str) -> str:
    return text.replace(_TAB, " ").replace(_SPACES, " ")


def _at_script_change(text: str) -> list[str]:
    change = _SCRIPT_CHANGE.search(text[:300])
    return [text[: change.start()], text[change.end() :]] if change else []


def _changes_script(cells: list[str]) -> bool:
    scripts = set(map(script_of, cells)) - {NO_LETTERS}
    if scripts == {KANA, HAN}:
        return any(main_script([cell]) == HAN and len(cell) > 4 for cell in cells)
    return len(scripts) > 1


def _has_columns(
    split: dict[LyricRow, list[str]], rows: list[LyricRow], *, is_deliberate: bool
) -> bool:
    table = list(split.values())
    if len(table) < max(2, len(rows) * (0.5 if is_deliberate else 0.7)):
        return False
    if is_deliberate:  # Of three columns, the outer two may both be in Latin letters.
        return _is_translated(table, 0.5) or _is_translated([cells[:2] for cells in table], 0.5)
    ours, theirs = (main_script(cells[end] for cells in table) for end in (0, -1))
    if theirs != LATIN or ours == LATIN:
        return _is_translated(table, 0.5)
    # Many songs end their lines in English, so here it takes more to call it a translation.
    untranslated = sum(row not in split and script_of(row.text) != LATIN for row in rows)
    if untranslated * 10 > len(rows) or _sings_english(table):
        return False
    is_romanized = median(likeness(cells[-1], cells[0], ours) for cells in table) > 0.8
    return _is_translated(table, 0.5 if is_romanized else _SHORTEST_ENGLISH.get(ours, 0.8))


def _is_translated(table: list[list[str]], least_ratio: float) -> bool:
    """Whether the last cells of these rows could be translations of the first."""
    first, last = [cells[0] for cells in table], [cells[-1] for cells in table]
    ours, theirs = main_script(first), main_script(last)
    if NO_LETTERS in (ours, theirs):
        return False
    if ours == theirs and not are_different_languages(first, last):
        return False
    fitting = sum(_is_in(cells[-1], theirs) or cells[0] == cells[-1] for cells in table)
    # A refrain follows many different lines. A translation follows one.
    if fitting < 0.85 * len(table) or len(set(last)) < 0.7 * len(set(first)):
        return False
    ratio = median(_length(cells[-1]) / max(1, _length(cells[0])) for cells in table)
    return least_ratio <= ratio <= 4


def _sings_english(table: list[list[str]]) -> bool:
    """Whether English also stands before the gap. A translation would repeat those words."""
    words = [[set(re.findall("[a-z]{2,}", cell.lower())) for cell in cells] for cells in table]
    return sum(bool(each[0]) and not each[0] & each[-1] for each in words) * 5 > len(table)


def _is_in(text: str, script: str) -> bool:
    return script_of(text) in ((KANA, HAN) if script == KANA else (script,))


def _length(text: str) -> float:
    """Return about how many Latin letters it takes to say as much."""
    extra = ((HAN_CHARACTER, 1.5), (KANA_CHARACTER, 0.3), (_HANGUL_CHARACTER, 1.0))
    letters = sum(map(str.isalpha, text))
    return letters + sum(weight * len(script.findall(text)) for script, weight in extra)


def _split(
    cues: list[LyricCue],
    rows: set[LyricRow],
    separator: re.Pattern[str],
    table: list[list[str]],
    parsed: ParsedFile,
) -> list[LyricCue]:
    scripts = main_script(c[0] for c in table), main_script(c[-1] for c in table)
    width = Counter(map(len, table)).most_common(1)[0][0]
    has_middle = width == _MAX_COLUMNS and (
        separator is not _WIDE_SPACE or scripts[0] != main_script(c[1] for c in table)
    )
    columns: dict[LyricRow, tuple[LyricRow, ...]] = {}
    unsure = []
    for row in rows:
        parts = _parts(row, separator)
        cells = parts[::2]
        if has_middle and len(cells) == _MAX_COLUMNS:
            cuts = [1, 2]
        elif len(cells) == 2 and (separator is not _WIDE_SPACE or cells[0] == cells[1]):
            cuts = [1]
        else:
            cuts = _only_cut(cells, *scripts)
        if cuts:
            columns[row] = _cut(row, [_unmarked(part) for part in parts], cuts)
        elif _changes_script(cells):
            unsure.append(row)
    _warn_of_whole_rows(unsure, parsed)
    if separator is _WIDE_SPACE and LATIN in scripts:
        parsed.warnings.append(
            N_(
                "The text after the wide space in each row was read as a translation. "
                "If it is sung too, leave only one space before it."
            )
        )
    return [LyricCue(cue.start_ms, columns.get(cue.rows[0], cue.rows)) for cue in cues]


def _only_cut(cells: list[str], ours: str, theirs: str) -> list[int]:
    """Return the one place where the translation can start, or nothing if that is unclear."""
    if ours != theirs == LATIN and script_of(" ".join(cells)) == LATIN:
        return []
    cuts = [
        index
        for index in range(1, min(len(cells), 10))
        if _is_in(" ".join(cells[index:]), theirs)
        and all(_is_in(cell, theirs) or cell.isascii() for cell in cells[index:])
    ]
    if len(cuts) > 1:  # A translation usually has as many gaps as its line.
        return [index for index in cuts if index * 2 == len(cells)]
    return cuts


def _cut(row: LyricRow, parts: list[str], cuts: list[int]) -> tuple[LyricRow, ...]:
    return tuple(
        row._replace(
            text="".join(parts[2 * start : 2 * end - 1]),
            joiner=parts[2 * start - 1] if start else row.joiner,
        )
        for start, end in zip([0, *cuts], [*cuts, len(parts)], strict=True)
    )


def _warn_of_whole_rows(rows: list[LyricRow], parsed: ParsedFile) -> None:
    if rows:
        parsed.warnings.append(
            N_(
                "A translation may share a row with the sung text ({lines}). Each such row "
                "was kept whole. To split one, put ` | ` before the translation."
            ).format(lines=name_rows(rows))
        )
