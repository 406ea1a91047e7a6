"""Finds a song's stanzas and its chorus."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from statistics import median

from resources.lyric_files.lyrics import LyricLine

# A pause is a stanza break if it is this much longer than is usual in the song.
_LONGER_SILENCE_MS = 1500
_LONGER_INTERVAL = 1.7
_LEAST_LINES = 4


def chorus(lines: Sequence[LyricLine]) -> list[bool]:
    """Mark the passage of two or more lines that is sung most often. A song may have none."""
    texts = ["".join(filter(str.isalnum, line.text.casefold())) for line in lines]
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, pair in enumerate(pairwise(texts)):
        if pair[0] != pair[1]:
            places[pair].append(index)
    repeated = {
        at + n for found in places.values() if len(found) > 1 for at in found for n in (0, 1)
    }
    runs = [list(run) for is_in, run in groupby(range(len(lines)), repeated.__contains__) if is_in]
    if not runs or len(repeated) == len(lines):
        return [False] * len(lines)
    times = Counter(texts[index] for index in repeated)
    hook = max(times, key=times.__getitem__)
    words = {texts[i] for run in runs if any(texts[i] == hook for i in run) for i in run}
    return [index in repeated and text in words for index, text in enumerate(texts)]


def stanzas(lines: Sequence[LyricLine], in_chorus: Sequence[bool]) -> list[int]:
    """Number each line's stanza, by the file's blank rows, or else by pauses and the chorus."""
    breaks = [first.stanza != second.stanza for first, second in pairwise(lines)]
    # A file with a blank row after nearly every line is only double-spaced.
    if not 0 < sum(breaks) <= len(lines) * 2 / 3 - 1:
        edges = (first != second for first, second in pairwise(in_chorus))
        breaks = [edge or pause for edge, pause in zip(edges, _pauses(lines), strict=True)]
    return list(accumulate(map(int, breaks), initial=1))


def _pauses(lines: Sequence[LyricLine]) -> list[bool]:
    """Return, for each line but the first, whether an unusually long pause comes before it."""
    starts = [line.start_ms for line in lines if line.start_ms is not None]
    if len(starts) < max(len(lines), _LEAST_LINES):
        return [False] * (len(lines) - 1)
    intervals = [second - first for first, second in pairwise(starts)]
    silences = [
        start - (line.end_ms or start) for line, start in zip(lines, starts[1:], strict=False)
    ]
    long_interval = max(_LONGER_INTERVAL * median(intervals), median(intervals) + 3000)
    long_silence = max(median(silences), 0) + _LONGER_SILENCE_MS
    return [
        interval > long_interval or silence >= long_silence
        for interval, silence in zip(intervals, silences, strict=True)
    ]
