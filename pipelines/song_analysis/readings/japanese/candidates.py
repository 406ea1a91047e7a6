"""Which readings the Japanese dictionaries allow for a spelling."""

import re
from collections.abc import Iterator

from pipelines.song_analysis.readings.japanese import furigana, jmdict, kana, numbers, sudachi
from pipelines.song_analysis.readings.japanese.romaji import PARTICLES
from pipelines.song_analysis.readings.scripts import DIGITS, HAN

_MAX_ENTRY_LENGTH = 10
_MAX_WORD_LENGTH = 40
_MAX_KANA_PER_KANJI = 5

needs_reading = re.compile(f"[{HAN}{DIGITS}ヶ]").search


def listed(spelling: str) -> tuple[str, ...]:
    """Return the dictionaries' readings of `spelling` as one entry, with those of names last."""
    entries = sudachi.entries(spelling)
    readings = (
        numbers.read(spelling),
        *(entry.reading for entry in entries if not entry.is_name),
        "ついたち" if spelling in ("一日", "1日", "１日") else None,
        *jmdict.readings(spelling),
        *(entry.reading for entry in entries),
    )
    return tuple(dict.fromkeys(filter(None, readings)))


def composed(surface: str, reading: str) -> str | None:
    """Return `reading` in standard spelling, if entries and regular sound changes produce it."""
    if len(surface) > _MAX_WORD_LENGTH:
        return None
    whole, unknown = _structure(surface)
    # For each length of the surface: how much of the reading it can use up, and spelled how.
    reached: list[dict[int, str]] = [{0: ""}, *({} for _ in surface)]
    for start, ways in enumerate(reached[:-1]):
        if not ways:
            continue
        for end, given, spelled in _steps(surface, start, whole):
            for used, so_far in ways.items():
                if reading.startswith(given, used):
                    reached[end].setdefault(used + len(given), so_far + spelled)
        if start in unknown:
            for used, so_far in ways.items():
                for stop in range(used + 1, min(used + _MAX_KANA_PER_KANJI, len(reading)) + 1):
                    reached[start + 1].setdefault(stop, so_far + reading[used:stop])
    return reached[-1].get(len(reading))


def _structure(surface: str) -> tuple[list[range], set[int]]:
    """Return the spans of known words, and the positions of kanji that no dictionary reads."""
    whole: list[range] = []
    unknown: set[int] = set()
    start = 0
    for morpheme in sudachi.morphemes(surface):
        span = range(start, start + len(morpheme.surface))
        if morpheme.reading is None:
            unknown.update(index for index in span if needs_reading(surface[index]))
        elif not (morpheme.is_name or morpheme.is_numeral):
            whole.append(span)
        start = span.stop
    return whole, unknown


def _steps(surface: str, start: int, whole: list[range]) -> Iterator[tuple[int, str, str]]:
    """Yield each next step from `start`: its end, its reading as given, and its spelling."""
    for end in range(start + 1, min(start + _MAX_ENTRY_LENGTH, len(surface)) + 1):
        spelling = surface[start:end]
        if not needs_reading(spelling):
            shown = kana.hiragana(spelling)
            yield end, "".join(filter(str.isalnum, shown)), shown
            if shown in PARTICLES:
                yield end, PARTICLES[shown], shown
            continue
        # A known word is not read kanji by kanji: 今日 is never いまひ, nor 食べる しょくべる.
        if any(start in word and end <= word.stop and end - start < len(word) for word in whole):
            continue
        repeats = spelling == "々" and start > 0
        for reading in listed(surface[start - 1] if repeats else spelling):
            forms = {reading, kana.voiced(reading), kana.plosive(reading)} if start else {reading}
            if end < len(surface):
                forms |= {kana.clipped(form) for form in forms}
            yield from ((end, form, form) for form in sorted(forms))


def first_part(kanji: str, reading: str, cut: int) -> str | None:
    """Return the part of a compound's reading for `kanji[:cut]`: がっ for 学 in 学校."""
    if len(kanji) > _MAX_WORD_LENGTH or not kanji.isprintable():
        return None
    heads = {form for head in listed(kanji[:cut]) for form in (head, kana.clipped(head))}
    tails = {
        form
        for tail in listed(kanji[cut:])
        for form in (tail, kana.voiced(tail), kana.plosive(tail))
    }
    boundaries = (
        at for at in range(1, len(reading)) if reading[:at] in heads and reading[at:] in tails
    )
    return next((reading[:at] for at in boundaries), None)


def stem(surface: str, reading: str) -> str:
    """Return the reading of a word's leading kanji, which inflection does not change."""
    pieces = furigana.place(surface, reading)
    return (pieces[0][1] or "") if pieces else reading
