"""Times as people type them, and finding the start and the end among a line's words."""

import re
from itertools import pairwise

_EXAMPLE = "3:05 - 7:10 Title"
# One character for one, so that a place in the narrowed line is the same place in the line.
NARROW = str.maketrans("０１２３４５６７８９：．，；＃｜％（）　", "0123456789:.,;#|%() ")
TIME = re.compile(
    r"(?<![\d:])(?<!\d\.)(?:"
    # 1:02:03, 62:03.5 or 00:03:05,250
    r"(?P<clock>\d+(?:[:∶] ?\d\d?(?!\d)){1,2})(?:(?:\.|,(?=\d{1,3}(?![\w:,])))(?P<fraction>\d+))?"
    # 1h 2m 3s or 3分05秒, where any unit may be missing but not all
    r"|(?=\d)(?:(?P<h>\d+) ?(?:h|hrs?|小[时時]|時間|[时時]))?"
    r"(?:(?(h) ?)(?P<m>\d+) ?(?:m|mins?|分[钟鐘]?))?"
    # The seconds need no unit straight after the minutes: 3m05.
    r"(?:(?(m) ?)(?P<s>\d+(?:\.\d+)?)(?: ?(?:s|secs?|秒)|(?(m)(?<![ ]\d)(?<![ ]\d\d)|(?!))))?"
    r"(?<=\S)(?(h)|(?(m)|(?(s)|(?!))))(?![a-z])"
    r")(?!\d|[:.]\d)",
    re.ASCII | re.IGNORECASE,
)
DASHES = "-‐‑‒–—―−－ー─~～〜"
_BETWEEN_TIMES = re.compile(
    rf"[\s\])】]*(?:(?P<dash>[{DASHES}]+>?|=?>|[→⇒到至]|から|to|\.{{2,3}}|…+)|[|,;/、])?[\s\[(【]*"
)
_BARE_NUMBERS = re.compile(rf"(?<![\d:])\d+(?:[.,]\d+)*(?![\d:])(?=\s*[{DASHES}\t]|\s+\d|\s*$)")
LIST_MARK = re.compile(r"\s*(?:\(?\d{1,3}(?:[)、]|[.:](?!\d))|0\d\s|[①-⑳•・]|[-*+]\s)\s*")


class Unreadable(Exception):
    """Why a line cannot be used, and how to mend it."""


def start_and_end(mask: str) -> tuple[re.Match[str], re.Match[str]]:
    """The start and the end. A time that is no part of a pair belongs to the title."""
    times = list(TIME.finditer(mask))
    gaps = {
        (start, end): gap
        for start, end in pairwise(times)
        if (gap := _BETWEEN_TIMES.fullmatch(mask, start.end(), end.start()))
    }
    pairs = [pair for pair, gap in gaps.items() if gap["dash"]] or list(gaps)
    if len(pairs) == 1:
        return pairs[0]
    if pairs:
        raise Unreadable(
            "it has more than two times. Put one song on a line, and a title with a time in quotes."
        )
    if bare := _BARE_NUMBERS.search(TIME.sub("_", mask), len(_list_mark(mask))):
        raise Unreadable(
            f"{bare[0]} could be minutes or seconds. Write times with colons, as in {_EXAMPLE}."
        )
    raise Unreadable(
        f"it needs a start and an end, as in {_EXAMPLE}. If it is a note, put # before it."
    )


def milliseconds(time: re.Match[str]) -> int:
    if time["clock"]:
        parts = [float(part) for part in re.split("[:∶]", time["clock"])]
        if any(part >= 60 for part in parts[1:]):
            raise Unreadable(f"{time[0]} is no time: minutes and seconds go up to 59.")
        hours, minutes, seconds = [0, *parts][-3:]
        seconds += float(f"0.{time['fraction'] or 0}")
    else:
        hours, minutes, seconds = (float(part or 0) for part in time.group("h", "m", "s"))
    return round(min((hours * 60 + minutes) * 60 + seconds, 1e9) * 1000)


def _list_mark(mask: str) -> str:
    mark = LIST_MARK.match(mask)
    return mark[0] if mark else ""
