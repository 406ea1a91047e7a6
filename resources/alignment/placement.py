"""Give every line a start from the chosen matches, or decide that it is not sung."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from resources.alignment.file_times import TOLERANCE_S, Fit, fit_times, tempo_of
from resources.alignment.lines import Timing
from resources.alignment.listener import Seconds
from resources.alignment.matches import Match, best_chain

_SECONDS_PER_LETTER = 0.13
_LAST_WORD_S = 0.4
# Lines that were not heard are left out if they have less than this share of the time they need.
_MIN_ROOM = 0.5
# Where the recording is shorter than the file by more than this, something was cut.
_CUT_S = 1.5
# So many lines in a row that were not heard need a voice under them to count as sung.
_MISSING_LINES = 2
_MIN_VOICE = 0.25


@dataclass(frozen=True)
class Song:
    """What is known of a song before its lines are placed. `voice` is when any word was heard."""

    letters: Seconds
    file_starts: Seconds | None
    duration: float
    voice: Seconds


@dataclass(frozen=True)
class Placed:
    """A line's start, and how long it should take. `match` is set if it was found there."""

    start: float
    length: float
    timing: Timing
    match: Match | None = None
    is_sung: bool = True


def place_lines(song: Song, matches: Sequence[Sequence[Match]]) -> list[Placed]:
    """Place each line. With no match at all, they are spread over the audio, as a first guess."""
    chain = best_chain(matches, song.letters * _SECONDS_PER_LETTER, None)
    if not any(chain):
        lengths = song.letters / song.letters.sum() * song.duration
        starts = np.cumsum(lengths) - lengths
        return [Placed(at, length, "estimated") for at, length in zip(starts, lengths, strict=True)]
    lengths = song.letters * _pace(song, chain)
    if song.file_starts is None:
        return _between_matches(song, best_chain(matches, lengths, None), lengths, lengths)
    starts = song.file_starts * tempo_of(song.file_starts, _starts(chain))
    spacing = np.maximum(np.diff(starts, append=starts[-1] + lengths[-1]), 0.1)
    lengths = np.minimum(lengths, spacing)
    chain = best_chain(matches, lengths, starts)
    if fit := fit_times(song.file_starts, _starts(chain)):
        return _by_file(song, song.file_starts * fit.tempo, fit, chain, lengths)
    return _between_matches(song, chain, lengths, spacing)


def _starts(chain: Sequence[Match | None]) -> Seconds:
    return np.array([match.start if match and not match.is_faint else np.nan for match in chain])


def _pace(song: Song, chain: Sequence[Match | None]) -> float:
    """Return the seconds that this singer takes for a letter."""
    paces = [
        (match.last_word + _LAST_WORD_S - match.start) / letters
        for match, letters in zip(chain, song.letters, strict=True)
        if match
    ]
    return float(np.median([*paces, _SECONDS_PER_LETTER]))


def _gaps(anchors: Sequence[int], count: int) -> Iterator[range]:
    """Yield each run of lines before, between and after the anchors."""
    for before, after in zip([-1, *anchors], [*anchors, count], strict=True):
        if after > before + 1:
            yield range(before + 1, after)


def _between_matches(
    song: Song, chain: Sequence[Match | None], lengths: Seconds, spacing: Seconds
) -> list[Placed]:
    """Put each matched line at its match, and the others between them, `spacing` apart."""
    placed = {
        line: Placed(match.start, lengths[line], "heard" if match.is_heard else "estimated", match)
        for line, match in enumerate(chain)
        if match
    }
    for gap in _gaps(list(placed), len(chain)):
        before = chain[gap.start - 1] if gap.start else None
        after = chain[gap.stop] if gap.stop < len(chain) else None
        since = before.last_word + _LAST_WORD_S if before else 0
        until = max(after.start if after else song.duration, since)
        needed = spacing[gap].sum()
        length, room = lengths[gap].sum(), until - since + _LAST_WORD_S
        if _has_voice(song, since, until, length) or len(gap) < _MISSING_LINES:
            is_sung = room >= _MIN_ROOM * length
        else:  # Whisper misses some voices, so lines that fit between heard ones are kept.
            is_sung = bool(before and after) and room >= length
        if until - since > needed:
            since, until = _likeliest_span(song, since, until, needed, is_first=not before)
        starts = since + (np.cumsum(spacing[gap]) - spacing[gap]) / needed * (until - since)
        for line, start in zip(gap, starts, strict=True):
            placed[line] = Placed(start, lengths[line], "estimated", None, is_sung)
    return [placed[line] for line in range(len(chain))]


def _likeliest_span(
    song: Song, since: float, until: float, needed: float, is_first: bool
) -> tuple[float, float]:
    """Return the part of a gap that has the voice, or else the part next to the matched lines."""
    voice = song.voice[(song.voice > since) & (song.voice < until - _LAST_WORD_S)]
    if len(voice) and _has_voice(song, since, until, needed):
        start = min(voice[0], until - needed)
        return start, min(max(voice[-1], start + needed), start + 2 * needed, until)
    return (until - needed, until) if is_first else (since, since + needed)


def _has_voice(song: Song, since: float, until: float, needed: float) -> bool:
    """Whether words were heard in enough of this time for lines that take `needed` seconds."""
    inside = song.voice[(song.voice > since) & (song.voice < until - _LAST_WORD_S)]
    return len(np.unique(inside.astype(int))) >= _MIN_VOICE * needed


def _by_file(
    song: Song, starts: Seconds, fit: Fit, chain: Sequence[Match | None], lengths: Seconds
) -> list[Placed]:
    """Put each line at its time in the file, moved by the offset of the heard lines around it."""

    def moved(line: int, offset: float, otherwise: Timing, is_sung: bool = True) -> Placed:
        start, match = starts[line] + offset, chain[line]
        if match and abs(match.start - start) > 2 * TOLERANCE_S:
            match = None
        timing: Timing = "heard" if match and match.is_heard else otherwise
        is_sung = is_sung or timing == "heard"
        is_inside = -TOLERANCE_S < start < song.duration - TOLERANCE_S
        return Placed(max(start, 0), lengths[line], timing, match, is_sung and is_inside)

    anchors = np.flatnonzero(~np.isnan(fit.offsets)).tolist()
    placed = {line: moved(line, fit.offsets[line], "file") for line in anchors}
    for gap in _gaps(anchors, len(chain)):
        sides = [fit.offsets[at] for at in (gap.start - 1, gap.stop) if 0 <= at < len(chain)]
        first, last = sides[0], sides[-1]
        if len(sides) == 1:
            since, until = starts[gap[0]] + first, starts[gap[-1]] + lengths[gap[-1]] + first
            needed = lengths[gap].sum()
            is_sung = len(gap) < _MISSING_LINES or _has_voice(song, since, until, needed)
            is_sung = is_sung or any(moved(line, first, "estimated").match for line in gap)
            placed |= {line: moved(line, first, "estimated", is_sung) for line in gap}
        elif abs(last - first) < TOLERANCE_S:
            placed |= {line: moved(line, (first + last) / 2, "file") for line in gap}
        else:
            # The recording differs from the file here, most likely at the file's longest pause.
            pauses = [starts[at + 1] - starts[at] - lengths[at] for at in (gap.start - 1, *gap)]
            jump = gap.start + int(np.argmax(pauses))
            is_cut = first - last > max(max(pauses), _CUT_S)
            for line in gap:
                sides = [first, last] if line < jump else [last, first]
                either = [moved(line, side, "estimated", not is_cut) for side in sides]
                placed[line] = max(either, key=lambda each: each.timing == "heard")
        for line in gap:
            # A line that was clearly heard elsewhere is sung there, whatever the file says.
            if (match := chain[line]) and match.is_heard and placed[line].timing == "estimated":
                placed[line] = Placed(match.start, lengths[line], "heard", match)
    return [placed[line] for line in range(len(chain))]
