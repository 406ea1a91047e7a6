"""Sort cues by time, merge the rows of one moment, and build the sung lines from them."""

import re
import unicodedata
from collections import Counter
from itertools import groupby

from resources.lyric_files.language import HAN, KANA, LATIN, main_script, script_of
from resources.lyric_files.lyrics import LyricCue, LyricLine, LyricRow, ParsedFile
from resources.lyric_files.readings import split_readings, without_ruby
from resources.lyric_files.text_files import check_line_count, check_line_length
from resources.lyric_files.word_times import word_times
from resources.translation import N_

_BAR = re.compile(r"( \| | / |　/　)")
# Tools that merge a translation in round its times differently.
_SAME_MOMENT_MS = 100


def in_sung_order(cues: list[LyricCue]) -> list[LyricCue]:
    """Sort and merge cues by time. An untimed row stays after the cue that it followed."""
    placed = []
    latest = 0
    for cue in cues:
        latest = latest if cue.start_ms is None else cue.start_ms
        placed.append(((latest, cue.start_ms is None), cue))
    placed.sort(key=lambda entry: entry[0])
    merged: list[LyricCue] = []
    for (start, is_untimed), entries in groupby(placed, key=lambda entry: entry[0]):
        if is_untimed:
            merged.extend(cue for _, cue in entries if cue.rows)
        else:
            merged.append(LyricCue(start, tuple(row for _, cue in entries for row in cue.rows)))
    return _without_pauses(merged)


def gather_companions(cues: list[LyricCue]) -> list[LyricCue]:
    """Bring a line and its translation into one cue, wherever the file put the translation."""
    return _split_at_bars(_fold_alternating(_pull_back_late_translations(cues)))


def _without_pauses(cues: list[LyricCue]) -> list[LyricCue]:
    """Drop empty cues, using each as the end time of the line before it."""
    sung: list[LyricCue] = []
    for cue in cues:
        if cue.rows:
            sung.append(cue)
        elif sung and sung[-1].start_ms is not None and sung[-1].rows[0].end_ms is None:
            ended = tuple(row._replace(end_ms=cue.start_ms) for row in sung[-1].rows)
            sung[-1] = LyricCue(sung[-1].start_ms, ended)
    return sung


def _pull_back_late_translations(cues: list[LyricCue]) -> list[LyricCue]:
    """Move back translations that an LRC tool stamped with the next line's time."""
    if len(cues) < 3 or [len(cue.rows) for cue in cues] != [1, *[2] * (len(cues) - 2), 1]:
        return cues
    lines, late = [cue.rows[-1] for cue in cues[:-1]], [cue.rows[0] for cue in cues[1:]]
    ours, theirs = main_script(r.text for r in lines), main_script(r.text for r in late)
    ends = script_of(lines[0].text), script_of(late[-1].text)
    if ours == theirs or ends != (ours, theirs) or any(row.joiner for row in lines):
        return cues
    return [
        LyricCue(cue.start_ms, (line._replace(end_ms=None), translation))
        for cue, line, translation in zip(cues, lines, late, strict=False)
    ]


def _fold_alternating(cues: list[LyricCue]) -> list[LyricCue]:
    """Merge rows whose scripts alternate throughout into lines with their translations."""
    if any(len(cue.rows) > 1 for cue in cues):
        return cues
    for period in (2, 3):
        if len(cues) % period or len(cues) < 3 * period:
            continue
        groups = [cues[index : index + period] for index in range(0, len(cues), period)]
        if all(map(_is_one_moment, groups)) and _scripts_alternate(groups[:500]):
            return [
                LyricCue(group[0].start_ms, tuple(cue.rows[0] for cue in group)) for group in groups
            ]
    return cues


def _is_one_moment(group: list[LyricCue]) -> bool:
    first, last = group[0].start_ms, group[-1].start_ms
    return first == last if first is None or last is None else last - first <= _SAME_MOMENT_MS


def _scripts_alternate(groups: list[list[LyricCue]]) -> bool:
    columns = [[cue.rows[0].text for cue in column] for column in zip(*groups, strict=True)]
    scripts = [main_script(column) for column in columns]
    for script, column in zip(scripts, columns, strict=True):
        counts = Counter(map(script_of, column))
        fitting = counts[script] + (counts[HAN] if script == KANA else 0)
        if fitting < 0.85 * len(column):
            return False
    # A short song can alternate with English by chance, or by design in one verse.
    enough = len(set(columns[-1])) >= (4 if LATIN in scripts else 3)
    return enough and scripts[0] != scripts[1]


def _split_at_bars(cues: list[LyricCue]) -> list[LyricCue]:
    """Split `line | translation` rows. Halves in one language are joined again later."""
    barred = sum(any(_BAR.search(row.text) for row in cue.rows) for cue in cues)
    if not barred:
        return cues
    is_common = barred * 2 > len(cues)
    return [
        LyricCue(cue.start_ms, tuple(half for row in cue.rows for half in _halves(row, is_common)))
        for cue in cues
    ]


def _halves(row: LyricRow, is_common: bool) -> list[LyricRow]:
    if row.layer or not (is_common or " | " in row.text):
        return [row]
    first, *rest = _BAR.split(row.text, 2)
    if not all(without_ruby(half).strip() for half in (first, *rest)):
        return [row]
    return [
        row._replace(text=first),
        *(row._replace(text=t, joiner=bar) for bar, t in zip(rest[::2], rest[1::2], strict=True)),
    ]


def sung_lines(cues: list[LyricCue], parsed: ParsedFile) -> tuple[LyricLine, ...]:
    found = [(cue.start_ms, *parts) for cue in cues for parts in _parts(cue, parsed)]
    check_line_count(sum(row.times_sung for _, row, _, _ in found))
    lines: list[LyricLine] = []
    # A chorus is one row with many stamps.
    read = {text: split_readings(text) for text in {row.text for _, row, _, _ in found}}
    for start_ms, row, translation, romanization in found:
        text, readings = read[row.text]
        ends_in_order = start_ms is not None and row.end_ms is not None and row.end_ms >= start_ms
        line = LyricLine(
            text=text,
            start_ms=start_ms,
            end_ms=row.end_ms if ends_in_order else None,
            translation=translation,
            romanization=romanization,
            readings=readings,
            word_times=() if start_ms is None else word_times(text, row.pieces, start_ms),
            stanza=row.stanza,
        )
        lines.extend([line] * row.times_sung)
    return tuple(lines)


def _parts(cue: LyricCue, parsed: ParsedFile) -> list[tuple[LyricRow, str | None, str | None]]:
    """Each line of a cue with its translation and romanisation. A duet has several."""
    sung = _joined([row for row in cue.rows if row.layer in (None, "original")])
    if len(cue.rows) == 1 and sung:
        return [(sung[0], None, None)]
    translations = _joined([row for row in cue.rows if row.layer == "translation"])
    romanizations = _joined([row for row in cue.rows if row.layer == "romanization"])
    if not sung:
        # Karaoke files often hold the romanisation alone, and then that is what is sung.
        sung, romanizations = romanizations, []
    if not sung:
        for row in translations:
            parsed.set_aside(row.number, without_ruby(row.text), N_("translation without a line"))
        return []
    if len(translations) < 2:
        sung = _distinct(sung, parsed)
    translated, romanized = (_distribute(rows, len(sung)) for rows in (translations, romanizations))
    return list(zip(sung, translated, romanized, strict=True))


def _joined(rows: list[LyricRow]) -> list[LyricRow]:
    lines: list[LyricRow] = []
    for row in rows:
        if lines and row.joiner:
            text = lines[-1].text + row.joiner + row.text
            check_line_length(without_ruby(text), lines[-1].number)
            times = max(lines[-1].times_sung, row.times_sung)
            lines[-1] = lines[-1]._replace(text=text, times_sung=times)
        else:
            lines.append(row)
    return lines


def _distinct(rows: list[LyricRow], parsed: ParsedFile) -> list[LyricRow]:
    kept: dict[str, LyricRow] = {}
    for row in rows:
        if row.text in kept:
            parsed.set_aside(row.number, without_ruby(row.text), N_("same line at the same time"))
        kept.setdefault(row.text, row)
    return list(kept.values())


def _distribute(rows: list[LyricRow], count: int) -> list[str | None]:
    """Give each of `count` lines one row if the numbers match, or else all to the first line."""
    texts = [unicodedata.normalize("NFC", without_ruby(row.text)) for row in rows]
    if len(texts) == count:
        return [*texts]
    return ["\n".join(texts) or None, *[None] * (count - 1)]
