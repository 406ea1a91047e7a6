"""Read a lyric file: decode, parse, filter, sort, and classify its rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from resources.lyric_files import subtitles, text_files
from resources.lyric_files.columns import split_columns
from resources.lyric_files.containers import unwrapped
from resources.lyric_files.filtering import filter_rows
from resources.lyric_files.language import sung_language
from resources.lyric_files.layers import assign_layers
from resources.lyric_files.lrc import looks_like_lrc, parse_lrc
from resources.lyric_files.lyrics import READER_VERSION, LyricFormat, LyricLine, Lyrics, ParsedFile
from resources.lyric_files.pasted_ruby import mark_pasted_ruby
from resources.lyric_files.plain_text import parse_plain_text
from resources.lyric_files.text_files import Decoded, Unusable, decode, refusing
from resources.lyric_files.timeline import gather_companions, in_sung_order, sung_lines
from resources.lyric_files.ttml import looks_like_ttml, parse_ttml
from resources.translation import N_, _

# Of several files for one track, the first in this order is read.
SUFFIXES_BY_DETAIL = (
    *(".lrc", ".elrc", ".lrcx", ".ttml", ".qrc", ".krc", ".yrc"),
    *(".srt", ".vtt", ".ass", ".ssa", ".txt"),
)
SUFFIXES = frozenset(SUFFIXES_BY_DETAIL)

_PARSERS: dict[LyricFormat, Callable[[list[tuple[int, str]], ParsedFile], None]] = {
    "lrc": parse_lrc,
    "srt": subtitles.parse_subtitles,
    "vtt": subtitles.parse_subtitles,
    "ass": subtitles.parse_ass,
    "text": parse_plain_text,
}
_FORMAT_SAMPLE_ROWS = 2_000
_LANGUAGE_SAMPLE_LINES = 1_000


def read_file(path: Path, *, encoding: str | None = None, language: str | None = None) -> Lyrics:
    """The lyrics in a file or a named pipe, or `Refused`."""
    with refusing(str(path)), open_file(path) as file:
        # A pipe has no size to ask for, so one byte too many is what shows a file is too large.
        data = file.read(text_files.MAX_BYTES + 1)
    return read_bytes(data, str(path), encoding=encoding, language=language)


def read_bytes(
    data: bytes, name: str, *, encoding: str | None = None, language: str | None = None
) -> Lyrics:
    """The lyrics in `data`, or `Refused`. `name` is what the refusal calls them."""
    with refusing(name):
        return _read(decode(data, name, encoding), language)


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file to read, and turn the system's errors into `Unusable`."""
    try:
        if path.is_dir():
            raise Unusable(_("it is a folder, not a file. Name a lyric file inside it."))
        with path.open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise Unusable(_("there is no such file. Check the path.")) from None
    except PermissionError:
        raise Unusable(_("there is no permission to read it.")) from None
    except OSError as error:
        raise Unusable(_("it could not be read: {cause}.", cause=error.strerror or error)) from None


def _read(decoded: Decoded, language: str | None) -> Lyrics:
    parsed = ParsedFile(language=language, warnings=list(decoded.warnings))
    form = _parse(unwrapped(decoded.text, parsed), parsed)
    filter_rows(parsed)
    lines = _lines(parsed, language)
    if form != "text" and any(line.start_ms is None for line in lines):
        parsed.warnings.append(N_("Some lines have no time stamp, and were kept without times."))
    return Lyrics(
        format=form,
        encoding=decoded.encoding,
        language=language or _language(lines),
        title=parsed.title,
        artist=parsed.artist,
        lines=lines,
        set_aside=parsed.all_set_aside(),
        warnings=tuple(parsed.warnings),
        reader_version=READER_VERSION,
    )


def _parse(text: str, parsed: ParsedFile) -> LyricFormat:
    if looks_like_ttml(text):
        parse_ttml(text, parsed)
        return "vtt" if any(cue.start_ms is not None for cue in parsed.cues) else "text"
    text_files.reject_document(text)
    rows = _numbered_rows(text)
    form = _format_of([row for _number, row in rows[:_FORMAT_SAMPLE_ROWS]])
    _PARSERS[form](rows, parsed)
    return form


def _numbered_rows(text: str) -> list[tuple[int, str]]:
    rows = []
    for number, row in enumerate(text.split("\n"), 1):
        if row and (row := row.strip()):
            rows.append((number, row))
            text_files.check_line_count(len(rows), text_files.MAX_ROWS)
            text_files.check_line_length(row, number, text_files.MAX_ROW_LENGTH)
    if not rows:
        raise Unusable(_("it is empty."))
    return rows


def _format_of(rows: list[str]) -> LyricFormat:
    if rows[0].startswith("WEBVTT"):
        return "vtt"
    if subtitles.looks_like_ass(rows):
        return "ass"
    if subtitles.looks_like_subtitles(rows):
        return "srt"
    return "lrc" if looks_like_lrc(rows) else "text"


def _lines(parsed: ParsedFile, language: str | None) -> tuple[LyricLine, ...]:
    ordered = in_sung_order(parsed.cues)
    cues = gather_companions(ordered)
    text_files.check_line_count(len(cues))
    layered = assign_layers(split_columns(cues, parsed), language, parsed.warnings)
    lines = sung_lines(mark_pasted_ruby(layered, parsed), parsed)
    if not lines:
        reasons = dict.fromkeys(_(part.reason) for part in parsed.all_set_aside())
        if not reasons:
            raise Unusable(_("it has no lyric lines."))
        raise Unusable(_("it has no lyric lines (set aside: {parts}).", parts="; ".join(reasons)))
    was_guessed = len(cues) < len(ordered) and lines[0].start_ms is None and not language
    if was_guessed and lines[0].translation:
        parsed.warnings.append(
            N_(
                "The rows alternate between two languages, and were read as lines with "
                "translations. If the wrong one was taken as sung, name the song's language "
                "with --from."
            )
        )
    return lines


def _language(lines: tuple[LyricLine, ...]) -> str:
    # Readings count, as they may be the only kana in a short song.
    sample = lines[:_LANGUAGE_SAMPLE_LINES]
    return sung_language([line.text + "".join(r.reading for r in line.readings) for line in sample])
