"""Put other times than its file's on a song's lines: an alignment's, and a person's."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from pipelines.song_analysis.exports.text import name_lines
from pipelines.song_analysis.records import TimeFix
from pipelines.song_analysis.result import AlignmentSummary, Line, Song
from resources import alignment
from resources.errors import Refused
from resources.lyric_files.lyrics import Lyrics
from resources.translation import N_, _

# A line lasts through a shorter pause, in which its subtitle would only flicker.
_SHORTEST_PAUSE_MS = 300
_NOT_SUNG = {"start_ms": None, "end_ms": None, "word_times": (), "timing": None, "sung": False}


def lines_to_align(song: Song, lyrics: Lyrics) -> list[alignment.Line]:
    """Return the aligner's input: each line with its analysed reading and its file's times."""
    return [
        alignment.Line(
            text=line.text,
            sounds=line.reading if song.language == "ja" else None,
            start_ms=lyric.start_ms,
            end_ms=lyric.end_ms,
        )
        for line, lyric in zip(song.lines, lyrics.lines, strict=True)
    ]


def with_alignment(song: Song, found: alignment.Alignment) -> Song:
    """Return the song as one recording has it, in place of all its times. Any export takes it."""

    def timed(line: Line, time: alignment.LineTime | None) -> Line:
        corrected = tuple(part for part in line.corrected if part != "time")
        times: Mapping[str, object] = _NOT_SUNG
        if time:
            times = time.model_dump(exclude={"words"}) | {"word_times": time.words, "sung": True}
        return line.model_copy(update={**times, "corrected": corrected})

    lines = [timed(*pair) for pair in zip(song.lines, found.lines, strict=True)]
    sung = [(at, time) for at, time in enumerate(found.lines) if time]
    for (at, time), (_next, following) in pairwise(sung):
        if 0 < following.start_ms - time.end_ms < _SHORTEST_PAUSE_MS:
            lines[at] = lines[at].model_copy(update={"end_ms": following.start_ms})
    summary = AlignmentSummary(model=found.model, quality=found.quality)
    return song.model_copy(update={"lines": tuple(lines), "alignment": summary})


def with_time_fixes(song: Song, fixes: Mapping[int, TimeFix], recording: str | None) -> Song:
    """Apply a person's times, by line number. The line before one ends by the time it starts."""
    fixes = {number: fix for number, fix in fixes.items() if fix.holds_for(recording)}
    lines = [_fixed(line, fixes.get(line.number)) for line in song.lines]
    starts = [line.start_ms for line in lines if line.timing == "person"]
    for at, line in enumerate(lines):
        if line.start_ms is None or line.end_ms is None or fixes.get(line.number, TimeFix()).end_ms:
            continue
        if inside := [each for each in starts if each and line.start_ms < each < line.end_ms]:
            lines[at] = line.model_copy(update={"end_ms": min(inside), "word_times": ()})
    return song.model_copy(update={"lines": tuple(lines)})


def _fixed(line: Line, fix: TimeFix | None) -> Line:
    if fix is None:
        return line
    times: Mapping[str, object] = _NOT_SUNG
    if fix.start_ms is not None:
        end_ms = fix.end_ms or line.end_ms
        times = {
            "start_ms": fix.start_ms,
            "end_ms": end_ms if end_ms and end_ms > fix.start_ms else None,
            "word_times": (),
            "timing": "person",
        }
    corrected = {"sung": fix.start_ms is not None, "corrected": (*line.corrected, "time")}
    return line.model_copy(update={**times, **corrected})


def time_fix(line: Line, old: TimeFix | None, start_ms: int | None, end_ms: int | None) -> TimeFix:
    """Return the line's correction with a new start or end, or raise `Refused`."""
    start_ms = line.start_ms if start_ms is None else start_ms
    if start_ms is None:
        raise Refused(_("Line {n} has no time yet, so give --start too.", n=line.number))
    if end_ms is not None and end_ms <= start_ms:
        raise Refused(
            _(
                "Line {n} must end after it starts, at {start:g} s.",
                n=line.number,
                start=start_ms / 1000,
            )
        )
    kept = old.end_ms if old and old.end_ms and old.end_ms > start_ms else None
    return TimeFix(start_ms=start_ms, end_ms=end_ms or kept)


def timing_warnings(lines: Sequence[Line]) -> list[str]:
    """Name the lines whose times a person should check."""
    estimated = [line.number for line in lines if line.timing == "estimated"]
    unsung = [line.number for line in lines if not line.sung and "time" not in line.corrected]

    def named(numbers: Sequence[int]) -> str:
        names = name_lines(numbers)
        with_count = N_("lines {numbers} ({n} of {total})")
        if not names.endswith("…"):
            return names
        return with_count.format(
            numbers=names.removeprefix("lines "), n=len(numbers), total=len(lines)
        )

    found = []
    if estimated:
        found.append(
            N_("Not heard clearly, so timed by estimate: {lines}.").format(lines=named(estimated))
        )
    if unsung:
        found.append(
            N_("Not found in the audio, so left out of subtitles: {lines}.").format(
                lines=named(unsung)
            )
        )
    return found
