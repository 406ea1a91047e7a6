"""Write ASS for a video: readings above the words, karaoke highlighting and the translation.

ASS has no ruby. Each reading is an event of its own, between invisible copies of the text before
and after its word. Centred, that puts it exactly over the word, whichever font draws them.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, zip_longest
from math import ceil

from pysubs2 import Color, SSAEvent, SSAFile, SSAStyle

from pipelines.song_analysis.exports.text import TimedLine, cues, one_row, translation
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.readings.scripts import HAN, has_kana, primary_language
from pipelines.song_analysis.result import Line, Song
from resources.subtitles import ASS_ESCAPES

# Sizes are for a picture whose shorter side is this long.
_SHORTER_SIDE = 1080
_MARGIN = 50
_SIZES = {"Original": 100, "Karaoke": 100, "Reading": 46, "Translation": 66}
# A size is a row's height. In Noto Sans CJK a square character is 0.69 of that, in others more.
_SQUARE, _CAPITAL, _LETTER = 0.78, 0.6, 0.45
# A reading overlaps the space that the font leaves above its row.
_READING_OVERLAP = 16
_READING_GAP = 8
_WHITE, _SUNG = Color(255, 255, 255), Color(110, 215, 255)
_COLOURS = {"Karaoke": _SUNG, "Translation": Color(255, 230, 180)}
# Han characters are drawn differently by region. A missing font is replaced by one that will do.
_FONTS = {"ja": "JP", "ko": "KR", "zh": "SC", "yue": "HK"}
_CLOSING = re.escape("、。，．！？：；）」』”’…ー,.!?:;)")
_BREAKABLE = re.compile(rf"(?:[{HAN}ぁ-ヿ]|[^\s{HAN}ぁ-ヿ]+)[{_CLOSING}]*\s*")
_INVISIBLE = r"\alpha&HFF&"


@dataclass(frozen=True)
class _Piece:
    """Text that is never split, with its reading. `at` is its index in the line."""

    at: int
    text: str
    reading: str | None = None

    @property
    def overhang(self) -> float:
        """How far the reading reaches past each side of the text. Negative if it is narrower."""
        return (_width(self.reading or "", "Reading") - _width(self.text, "Original")) / 2


@dataclass(frozen=True)
class _Row:
    """Pieces on one row. `gaps` is the space after each that keeps their readings apart."""

    pieces: Sequence[_Piece]
    gaps: Sequence[int]


def to_karaoke_ass(song: Song, size: tuple[int, int] | None) -> str:
    """Return the script for a picture of this size, or for one of 16:9."""
    size = size or (16, 9)
    width, height = (round(side * _SHORTER_SIDE / min(size)) for side in size)
    script = SSAFile()
    script.info.update(
        Title=one_row(song.title), PlayResX=str(width), PlayResY=str(height), WrapStyle="2"
    )
    script.styles = {
        name: _style(name, song.to if name == "Translation" else song.language) for name in _SIZES
    }
    timed = cues(song)
    for cue, following in zip_longest(timed, timed[1:]):
        # Positioned events do not give way to each other, so one line ends as the next starts.
        end_ms = min(cue.end_ms, following.start_ms) if following else cue.end_ms
        events = [SSAEvent(cue.start_ms, end_ms, t, style=s) for s, t in _texts(cue, width, height)]
        script.extend(events if end_ms > cue.start_ms else ())
    return script.to_string("ass", header_notice="")


def _style(name: str, language: str) -> SSAStyle:
    is_traditional = re.search("Hant|TW|HK", language)
    region = "TC" if is_traditional else _FONTS.get(primary_language(language))
    return SSAStyle(
        fontname=f"Noto Sans CJK {region}" if region else "Arial",
        fontsize=_SIZES[name],
        primarycolor=_COLOURS.get(name, _WHITE),
        secondarycolor=_WHITE,
        backcolor=Color(0, 0, 0, 128),
        outline=3 if name == "Reading" else 4,
        shadow=1,
    )


def _texts(cue: TimedLine, width: int, height: int) -> Iterator[tuple[str, str]]:
    """Yield the style and the text of each of a line's events, from the top row down."""
    room, middle = width - 2 * _MARGIN, width / 2
    rows = _rows(_pieces(cue.line), "Original", room)
    meaning = _shown(one_row(translation(cue.line)))
    is_repeat = meaning.casefold() == _shown(cue.line.text).casefold()
    below = [] if is_repeat else _rows(_words(meaning), "Translation", room)
    has_readings = any(piece.reading for row in rows for piece in row.pieces)
    row_height = _SIZES["Original"] + has_readings * (_SIZES["Reading"] - _READING_OVERLAP)
    y = height - _MARGIN - len(below) * _SIZES["Translation"] - len(rows) * row_height
    for row in rows:
        y += row_height
        style = "Karaoke" if cue.line.word_times else "Original"
        yield style, _at(middle, y) + _spaced(row.pieces, row.gaps, _highlights(cue, row))
        for n, piece in enumerate(row.pieces):
            if piece.reading:
                before = _spaced(row.pieces[:n], row.gaps[:n])
                after = _spaced(row.pieces[n + 1 :], row.gaps[n + 1 :])
                # The gap after the word is missing here, which moves the middle by half of it.
                place = _at(middle - row.gaps[n] / 2, y - _SIZES["Original"] + _READING_OVERLAP)
                hidden = rf"{{\rOriginal{_INVISIBLE}}}"
                yield "Reading", rf"{place}{hidden}{before}{{\r}}{piece.reading}{hidden}{after}"
    for row in below:
        y += _SIZES["Translation"]
        yield "Translation", _at(middle, y) + "".join(piece.text for piece in row.pieces).strip()


def _pieces(line: Line) -> list[_Piece]:
    parts = [part for word in line.words for part in ruby(word)]
    if "".join(text for text, _ in parts) != line.text or not any(above for _, above in parts):
        return _words(_shown(line.text))
    starts = accumulate((len(text) for text, _ in parts), initial=0)
    placed = zip(starts, parts, strict=False)
    return [_Piece(at, _shown(text), above and _shown(above)) for at, (text, above) in placed]


def _words(text: str) -> list[_Piece]:
    return [_Piece(found.start(), found[0]) for found in _BREAKABLE.finditer(text)]


def _shown(text: str) -> str:
    """Return text that is no markup and stays on its row. Each character keeps its index."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text).translate(ASS_ESCAPES)


def _rows(pieces: Sequence[_Piece], style: str, room: int) -> list[_Row]:
    """Split the pieces into as few rows as fit the room, of about the same width."""
    if not pieces:
        return []
    gaps = _gaps(pieces)
    widths = [_width(piece.text, style) + gap for piece, gap in zip(pieces, gaps, strict=True)]
    edges = list(accumulate(widths, initial=0.0))
    # No row starts with a space or a closing mark.
    starts = [
        n for n, piece in enumerate(pieces) if n and not re.match(rf"[\s{_CLOSING}]", piece.text)
    ]
    cuts = [0, len(pieces)]
    for count in range(ceil(edges[-1] / room), len(starts) + 2):
        goals = (edges[-1] * n / count for n in range(1, count))
        nearest = {min((abs(edges[n] - goal), n) for n in starts)[1] for goal in goals}
        cuts = [0, *sorted(nearest), len(pieces)]
        if all(edges[end] - edges[start] <= room for start, end in pairwise(cuts)):
            break
    return [_Row(pieces[a:b], [*gaps[a : b - 1], 0]) for a, b in pairwise(cuts)]


def _gaps(pieces: Sequence[_Piece]) -> list[int]:
    gaps = [
        ceil(max(left.overhang + right.overhang + _READING_GAP, 0))
        if left.reading and right.reading
        else 0
        for left, right in pairwise(pieces)
    ]
    # Pinyin stands over every character, and uneven gaps would look like words.
    is_pinyin = all(len(p.text) == 1 and not has_kana(p.reading) for p in pieces if p.reading)
    if is_pinyin:
        gaps = [max(gaps) if following.reading else 0 for following in pieces[1:]]
    return [*gaps, 0]


def _width(text: str, style: str) -> float:
    """Estimate a text's width. It decides only the rows and the gaps."""

    def share(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF":
            return _SQUARE
        return _CAPITAL if character.isupper() else _LETTER

    return sum(map(share, text)) * _SIZES[style]


def _highlights(cue: TimedLine, row: _Row) -> dict[int, str]:
    """Return the karaoke tags of a row, by the index of the character that each precedes."""
    words = cue.line.word_times
    if not words:
        return {}
    first, end = row.pieces[0].at, row.pieces[-1].at + len(row.pieces[-1].text)
    ends = [*(word.start_ms for word in words[1:]), words[-1].end_ms or cue.end_ms]
    tags: dict[int, str] = {}
    reached = 0
    for word, end_ms in zip(words, ends, strict=True):
        if word.start < end and word.end > first:
            # In hundredths of a second since the line's start, so that no rounding adds up.
            since, until = (round((ms - cue.start_ms) / 10) for ms in (word.start_ms, end_ms))
            pause = rf"{{\k{since - reached}}}" if since > reached else ""
            since = max(since, reached)
            reached = max(until, since)
            tags[max(word.start, first) if tags else first] = rf"{pause}{{\kf{reached - since}}}"
    return tags


def _spaced(
    pieces: Sequence[_Piece], gaps: Sequence[int], tags: dict[int, str] | None = None
) -> str:
    """Return the pieces' text, with a gap after each and a tag before the given characters."""
    parts, spacing = [], 0
    for piece, gap in zip(pieces, gaps, strict=True):
        for n, character in enumerate(piece.text):
            wanted = gap if n == len(piece.text) - 1 else 0
            parts.append((tags or {}).get(piece.at + n, ""))
            parts.append(rf"{{\fsp{wanted}}}{character}" if wanted != spacing else character)
            spacing = wanted
    return "".join(parts)


def _at(x: float, y: int) -> str:
    return rf"{{\pos({x:g},{y})}}"
