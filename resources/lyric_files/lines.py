"""Build the sung lines from cues whose rows have been classified."""

import unicodedata

from resources.lyric_files.limits import check_line_count, check_line_length
from resources.lyric_files.lyrics import LyricLine
from resources.lyric_files.parsed import LyricCue, LyricRow, ParsedFile
from resources.lyric_files.readings import split_readings, without_ruby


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
            parsed.set_aside(row.number, without_ruby(row.text), "translation without a line")
        return []
    if len(translations) < 2:
        sung = _distinct(sung, parsed)
    return list(
        zip(
            sung,
            _distribute(translations, len(sung)),
            _distribute(romanizations, len(sung)),
            strict=True,
        )
    )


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
            parsed.set_aside(row.number, without_ruby(row.text), "same line at the same time")
        kept.setdefault(row.text, row)
    return list(kept.values())


def _distribute(rows: list[LyricRow], count: int) -> list[str | None]:
    """Give each of `count` lines one row if the numbers match, or else all to the first line."""
    texts = [unicodedata.normalize("NFC", without_ruby(row.text)) for row in rows]
    if len(texts) == count:
        return [*texts]
    return ["\n".join(texts) or None, *[None] * (count - 1)]
