"""Turn the times of a line's tokens into the times of its words, for karaoke."""

import re

import numpy as np

from resources.alignment.listener import Tokens, Trace
from resources.lyric_files.lyrics import WordTime

# In scripts without spaces, each character is highlighted alone, with any small kana after it.
_WIDE = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_WIDE}][ゃゅょぁぃぅぇぉャュョァィゥェォ]?|[^\s{_WIDE}]*[^\W{_WIDE}][^\s{_WIDE}]*"
)
_FOUND_FOCUS = 0.25
_MIN_FOUND = 0.75


def sung_words(
    text: str, tokens: Tokens, trace: Trace, start_ms: int, end_ms: int
) -> tuple[WordTime, ...]:
    """Return the words, each lasting until the next, or none if too few of them were found."""
    is_found = trace.focus[:-1] >= _FOUND_FOCUS
    if is_found.mean() < _MIN_FOUND:
        return ()
    # One token may spell several characters, and several tokens one character.
    first_times: dict[int, float] = {}
    for (start, _), time, found in zip(tokens.spans, trace.times, is_found, strict=False):
        if found:
            first_times.setdefault(start + text[start:].startswith(" "), time * 1000)
    known = first_times | {len(text): end_ms}
    spans = [word.span() for word in _WORD.finditer(text)]
    times = np.interp([start for start, _ in spans], list(known), list(known.values()))
    starts = [start_ms, *times.clip(start_ms, end_ms).round().astype(int).tolist()[1:]]
    return tuple(
        WordTime(start=start, end=end, start_ms=since, end_ms=until)
        for (start, end), since, until in zip(spans, starts, [*starts[1:], end_ms], strict=True)
    )
