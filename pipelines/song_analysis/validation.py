"""Checks a written result against its lyrics, and decides how the song ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import SongState, SongStepState
from resources.lyric_files.lyrics import Lyrics
from resources.store.tables import Row

CHECKS = {
    "lines_in_order": "Every sung line of the file is in the result, in order.",
    "times_kept": "Every line has the times that the file gave it.",
    "words_join": "The words of every line join back into the line.",
    "lines_analysed": "Every line was analysed.",
}


@dataclass(frozen=True)
class CheckOutcome:
    """The result of one check. `lines` are the numbers of the lines that fail it."""

    check: str
    lines: tuple[int, ...]

    @property
    def passed(self) -> bool:
        return not self.lines

    @property
    def is_fatal(self) -> bool:
        """True if the result is wrong. A line without an analysis only makes it partial."""
        return not self.passed and self.check != "lines_analysed"


def validate(song: Song, lyrics: Lyrics) -> list[CheckOutcome]:
    pairs = list(enumerate(zip(song.lines, lyrics.lines, strict=False), 1))
    unpaired = range(len(pairs) + 1, max(len(song.lines), len(lyrics.lines)) + 1)
    failing = {
        "lines_in_order": [
            *(n for n, (line, lyric) in pairs if (line.number, line.text) != (n, lyric.text)),
            *unpaired,
        ],
        "times_kept": [
            n
            for n, (line, lyric) in pairs
            if (line.start_ms, line.end_ms) != (lyric.start_ms, lyric.end_ms)
        ],
        "words_join": [
            n for n, (line, _) in pairs if "".join(w.surface for w in line.words) != line.text
        ],
        "lines_analysed": [
            n
            for n, (line, _) in pairs
            if line.state != SongStepState.SUCCEEDED or (song.model and not line.translation)
        ],
    }
    return [CheckOutcome(check, tuple(lines)) for check, lines in failing.items()]


def name_lines(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:8])) + (", …" if len(numbers) > 8 else "")
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}"


@dataclass(frozen=True)
class SongOutcome:
    song: Song
    findings: list[CheckOutcome]
    files: dict[str, str]
    state: SongState
    reason: str | None = None
    message: str | None = None


def judge(song: Song, lyrics: Lyrics, files: dict[str, str], summary: Row) -> SongOutcome:
    findings = validate(song, lyrics)
    failed = [line for line in song.lines if line.state != SongStepState.SUCCEEDED]
    if wrong := next((finding for finding in findings if finding.is_fatal), None):
        message = f"The result fails the check {wrong.check} at {name_lines(wrong.lines)}."
        return SongOutcome(song, findings, files, SongState.FAILED, "validation_failed", message)
    if len(failed) == len(song.lines):
        message = f"Every line failed. {failed[0].message}"
        return SongOutcome(song, findings, files, SongState.FAILED, "all_lines_failed", message)
    if failed:
        which = name_lines([line.number for line in failed]).capitalize()
        message = f"{which} of {len(song.lines)} failed. {failed[0].message}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "lines_failed", message)
    if summary.state != SongStepState.SUCCEEDED:
        message = f"The summary failed. {summary.message}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "summary_failed", message)
    return SongOutcome(song, findings, files, SongState.SUCCEEDED)
