"""Reads a list of song titles, as streamers publish it: a spreadsheet's table, or typed lines."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from pipelines.stream_clips.naming.announcements import QUOTED
from resources.csv_rows import UnclosedQuote, numbered_rows
from resources.errors import Refused
from resources.lyric_files.characters import one_line, trimmed
from resources.text import excerpt
from resources.translation import _

Row = list[str]
# A title and its artist.
Listed = tuple[str, str | None]

_TITLE_COLUMN = re.compile(
    r"(?:song|track|music)?[ _-]?(?:titles?|name)|songs?|tracks?"
    r"|(?:歌曲?|[楽乐樂]?曲目?)(?:名[称稱字]?)|歌曲|曲目?|[楽乐樂]曲|名[称稱]|[标標][题題]|タイトル|제목|곡명",
    re.IGNORECASE,
)
_ARTIST_COLUMN = re.compile(
    r"(?:original[ _])?(?:artists?|singers?|performer|band)(?:[ _]?name)?"
    r"|(?:歌手|原唱|演唱|アーティスト)[名者]?|[艺藝]人|[艺藝][术術]家|本家|가수",
    re.IGNORECASE,
)
_OTHER_COLUMN = re.compile(
    r"no\.?|language|genre|notes?|remarks?|[序编編][号號]|[语語][言种種]|言語|[备備][注註考]|[风風]格|分[类類]",
    re.IGNORECASE,
)
_LIST_NAME = re.compile(
    r"(?:song|set|play|title|track)[ _-]?list|^(?:songs|titles|list)\b|repertoire"
    r"|歌[单單]|曲目|曲[库庫]|リスト|レパートリー|持ち歌|セトリ",
    re.IGNORECASE,
)
_CATEGORY = re.compile(
    r"[中英日韩韓粤粵国國华華外][语語文]歌?曲?|日本語|.字[歌部]?|流行|古[风風]|民[谣謠]|[摇搖][滚滾]|其他"
    r"|ボカロ|アニソン|[JKC]-?pop|pop|rock|Chinese|Mandarin|Cantonese|Japanese|English|Korean",
    re.IGNORECASE,
)
_NUMBERING = re.compile(
    r"^(?:[(（]?\d{1,4}(?:[)）、．]|[.:](?!\d))|0\d+\s|[①-⑳•・●○★☆♪]|[-*+]\s)\s*"
)
_HEADING = re.compile(r"#.*|//.*|[-=—*~]{2,}.*|【[^】]*】|\[[^\]]*\]|.*[:：]|sep=.")
_BETWEEN = re.compile(
    r"(?<!\s)(?:\s+[-–—/|]\s+|\s*(?:[／｜－]|—{1,2}|--)\s*|\s+by\s+(?=[A-Z])(?!Me\b))"
    r"|(?<=[^\x00-\x7f])[-/]"
)
_NOTE = re.compile(r"(?<=\S)\s*[(（【\[][^()（）]*[)）】\]]$")
_AFTER_LABEL = re.compile(r"\s*[/(（)）*:：]\s*|(?<=[^\x00-\x7f])\s+")
# Far more than a title and its note. The patterns above are slow on longer text.
_LONGEST_CELL = 500
_NOT_A_TITLE = re.compile(r"[\W\d_]*|https?://.*|.{101,}")
# A column of titles has few repeats, where one of artists or languages has many.
_DISTINCT_SHARE = 0.9
_MAX_TABLES_SIDE_BY_SIDE = 100


def tables(text: str, name: str) -> list[list[Row]]:
    """Return the text's rows as split by each of the delimiters that spreadsheets use."""
    try:
        return [_table(text, mark) for mark in "\t;,"]
    except csv.Error as error:
        raise Refused(f"{name}: it could not be read: {error}.") from None


def _table(text: str, mark: str) -> list[Row]:
    try:
        return [cells for _number, cells in numbered_rows(text, mark)]
    except UnclosedQuote:  # Typed titles have stray quotes. Each then spoils only its own line.
        lines = ([line] for line in text.splitlines())
        return [next(csv.reader(each, delimiter=mark, skipinitialspace=True)) for each in lines]


def has_header(text: str, name: str) -> bool:
    return any(_header_at(rows) is not None for rows in tables(text, name))


def is_list(stem: str, text: str) -> bool:
    """Whether a text file's name, first line or numbering shows that it is not lyrics."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    first = re.split("[\t,;]", lines[0]) if lines else [""]
    return bool(
        _LIST_NAME.search(stem)
        or (len(first) > 1 and _columns(first, _TITLE_COLUMN))
        or sum(bool(re.match(r"\d+[.)、．]\s*\D", line)) for line in lines)
        > max(0.8 * len(lines), 2)
    )


def read(text: str, name: str, *, is_table: bool) -> list[Listed]:
    """Return each title once. Where either of two names may be the title, both are returned."""
    splits = [
        [cells for row in rows if any(cells := [trimmed(one_line(cell)) for cell in row])]
        for rows in tables(text, name)
    ]
    if headed := [(rows, at) for rows in splits if (at := _header_at(rows)) is not None]:
        rows, at = max(headed, key=lambda each: len(each[0][each[1]]))
        found = _under_header(rows[at], rows[at + 1 :])
    else:
        rows = max(splits if is_table else splits[:1], key=_split_rows)
        if _split_rows(rows) * 2 > len(rows):
            _refuse_unknown_header(next((row for row in rows if sum(map(bool, row)) > 1), []), name)
            found = _by_columns([row for row in rows if len(row) > 1])
        else:
            if is_table and rows and len(rows[0]) == 1 and _columns(rows[0], _ARTIST_COLUMN):
                _refuse_unknown_header(rows[0], name)
            found = _typed(
                [", ".join(filter(None, row)) for row in rows] if is_table else text.split("\n")
            )
    cleaned = ((_bare(title), artist or None) for title, artist in found)
    return list(dict.fromkeys(each for each in cleaned if each[0]))


def _refuse_unknown_header(row: Row, name: str) -> None:
    """Refuse a header with no title column, under which artists would be read as titles."""
    if _columns(row, _ARTIST_COLUMN) or _columns(row, _OTHER_COLUMN):
        message = _(
            "{name}: its header ({text}) has no column of titles. "
            "Name that column Title, 歌名 or 曲名."
        )
        raise Refused(message.format(name=name, text=excerpt(", ".join(filter(None, row)))))


def _split_rows(rows: Sequence[Row]) -> int:
    return sum(len(row) > 1 for row in rows)


def _columns(row: Row, label: re.Pattern[str]) -> list[int]:
    """Return the columns with this label, which may be in two languages: "歌名 (Title)"."""
    parts = (_AFTER_LABEL.split(cell.strip()[:_LONGEST_CELL]) for cell in row)
    return [at for at, names in enumerate(parts) if label.fullmatch(names[0])]


def _header_at(rows: Sequence[Row]) -> int | None:
    """Find the header. A row of several cells beats a title above it, such as "Songs"."""
    found = [at for at, row in enumerate(rows[:20]) if _columns(row, _TITLE_COLUMN)]
    return max(found, key=lambda at: sum(map(bool, rows[at])) > 1, default=None)


def _under_header(header: Row, rows: Sequence[Row]) -> Iterator[Listed]:
    """Read every title column, since a long list is often laid out as tables side by side."""
    titles = _columns(header, _TITLE_COLUMN)[:_MAX_TABLES_SIDE_BY_SIDE]
    artists = _columns(header, _ARTIST_COLUMN)
    if len(header) == 1:
        yield from _typed([", ".join(row) for row in rows if row != header])
        return
    if len(artists) == 1:  # Not tables side by side. "Song" says more than "Name" or "Track".
        titles = [max(titles, key=lambda at: _has_words(row[at] for row in rows if at < len(row)))]
    for row in rows:
        cells = dict(enumerate(row if row != header else ()))
        for title, artist in zip_longest(titles, artists[: len(titles)], fillvalue=-1):
            yield cells.get(title, ""), cells.get(artist)


def _has_words(cells: Iterator[str]) -> bool:
    return any(not _NOT_A_TITLE.fullmatch(cell) for cell in cells)


def _by_columns(rows: Sequence[Row]) -> Iterator[Listed]:
    """Read a table with no header: titles and artists, or a column of titles for each category."""
    columns: dict[int, dict[int, str]] = defaultdict(dict)
    for number, row in enumerate(rows):
        for at, cell in enumerate(row):
            columns[at][number] = cell
    named = [column for column in columns.values() if any(map(_may_be_a_name, column.values()))]
    if len(named) < 2 or any(_CATEGORY.fullmatch(column.get(0, "")) for column in named):
        return _typed([cell for column in named for cell in column.values()])
    return _pairs([(named[0].get(n, ""), named[1].get(n, "")) for n in range(len(rows))])


def _may_be_a_name(cell: str) -> bool:
    return not (_NOT_A_TITLE.fullmatch(cell) or _CATEGORY.fullmatch(cell))


def _pairs(pairs: Sequence[tuple[str, str]]) -> Iterator[Listed]:
    """Read pairs of names whose order is not given. The side that repeats is the artist."""
    sides = [[name for name in side if name] for side in zip(*pairs, strict=True)]
    shares = [len(set(side)) / max(len(side), 1) for side in sides]
    for first, second in pairs:
        if shares[0] >= shares[1] * _DISTINCT_SHARE:
            yield first, second
        if shares[1] >= shares[0] * _DISTINCT_SHARE:
            yield second, first


def _typed(lines: Sequence[str]) -> Iterator[Listed]:
    pairs = []
    for line in (_NUMBERING.sub("", trimmed(line)) for line in lines):
        if _HEADING.fullmatch(line) or _CATEGORY.fullmatch(line) or _LIST_NAME.search(line):
            continue
        several = re.split(r"(?<!\s)\s*[、，]\s*", re.sub(r"^[^:：]{1,20}[:：]\s*", "", line))
        if quoted := QUOTED.findall(line):
            artist = QUOTED.sub("", line).strip(" -–—/:：") if len(quoted) == 1 else None
            yield from ((title, artist) for title in quoted)
        elif len(several) > 2 or (len(several) == 2 and "：" in line):
            yield from ((title, None) for title in several)
        elif len(names := _BETWEEN.split(line)) == 2:
            pairs.append((names[0], names[1]))
        else:
            yield from ((title, None) for title in names)
    yield from _pairs(pairs)


def _bare(title: str) -> str:
    """Remove a title's quotation marks, and a note such as "(piano)"."""
    if len(title) > _LONGEST_CELL:
        return ""
    quoted = QUOTED.fullmatch(title := _NOTE.sub("", title))
    title = trimmed(quoted[1] if quoted else title)
    return title if len(title) <= 100 and re.search(r"\w", title) and "://" not in title else ""
