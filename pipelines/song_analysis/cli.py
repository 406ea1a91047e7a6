"""The commands for songs, and a song's terminal view."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.text import Text

from pipelines.core.cli import flags
from pipelines.core.cli.terminal import View, console, table
from pipelines.song_analysis.exports import FORMATS
from pipelines.song_analysis.exports.text import clock
from pipelines.song_analysis.item_requests import (
    CorrectRequest,
    ExportFlags,
    ExportRequest,
    RedoRequest,
    WordChoice,
)
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.result import Line, Song
from resources.errors import Refused
from resources.text import printable

if TYPE_CHECKING:
    import sqlalchemy as sa

    from pipelines.core.kind import Item
    from pipelines.song_analysis.library import Occurrence

_SET_ASIDE_SHOWN = 8


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=flags.PATH)
@flags.options_of(SongRequest)
@flags.opens
@flags.detach
@flags.as_json
def song(files: Sequence[Path], opens: bool, detach: bool, as_json: bool, **options: Any) -> None:
    """Analyse lyrics line by line.

    FILE is a lyric file (LRC, SRT, VTT, ASS, TTML, QRC, KRC, LRCLIB's JSON or plain text), an
    audio file with lyrics in its tags or beside it, a folder of them, or - for standard input.
    """
    from pipelines.core.cli.running import run_files
    from pipelines.song_analysis import submission
    from resources.home import open_home
    from resources.lyric_files import MAX_BYTES

    home, paths = open_home(), list(_expand(files))
    request = SongRequest.parse({"path": paths[0], **options})
    if opens and detach:
        raise Refused("With --detach there is no sheet yet. Open it later with `show ID --open`.")
    for flag, value in (("--audio", request.audio), ("--title", request.title)):
        if value and len(paths) > 1:
            raise Refused(f"{flag} belongs to one song, but several were given.")
    if Path("-") in paths and sys.stdin.isatty():
        click.echo("Paste the lyrics, then press Ctrl-D.", err=True)
    piped = sys.stdin.buffer.read(MAX_BYTES + 1) if Path("-") in paths else b""

    def submit(path: Path) -> "Item":
        if path == Path("-"):
            return submission.submit_text(home, piped, "standard input", request)
        if path.is_dir():
            raise Refused(f"{path}: the folder has no lyric files, and no audio with lyrics.")
        item = submission.submit_file(home, path, request)
        if detach or len(paths) > 1:  # Only a single song is printed with its warnings.
            for warning in submission.warnings_of(home, item):
                click.echo(printable(f"Warning: {path}: {warning}"), err=True)
        return item

    run_files(home, paths, submit, detach=detach, as_json=as_json, opens=opens)


def _expand(paths: Sequence[Path]) -> Iterator[Path]:
    """Replace each folder by its songs. Keep an empty folder, so that it is refused."""
    from pipelines.song_analysis.folders import find_songs, one_per_track

    for path in one_per_track(list(dict.fromkeys(paths))):
        found, wordless = find_songs(path) if path.is_dir() else ([], [])
        for track in wordless:
            click.echo(printable(f"Skipped {track}: it has no lyrics."), err=True)
        yield from found or [path]


@click.command()
@flags.item_id
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="May be given several times. Default: all that the song has.",
)
@flags.options_of(ExportFlags)
@flags.opens
@flags.as_json
def export(
    item_id: str, formats: Sequence[str], opens: bool, as_json: bool, **options: Any
) -> None:
    """Write a song's files again, with no model call."""
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import open_item
    from pipelines.song_analysis import commands

    home, item = open_item(item_id, "song", by_title=True)
    formats = [*formats, "html"] if formats and opens else formats
    request = ExportRequest.parse({"id": item.id, "format": formats or None, **options})
    _, written = commands.export_as_requested(home, request)
    if as_json:
        printing.items(
            home, [item], as_json=True, extra=lambda it: {"files": {**it.files, **written}}
        )
    else:
        click.echo("\n".join(written.values()))
    if opens:
        printing.open_page(written)


@click.command()
@flags.item_id
@click.argument("line", type=int)
@flags.options_of(CorrectRequest)
@flags.as_json
def correct(item_id: str, as_json: bool, **options: Any) -> None:
    """Correct a line's translation, readings, meanings, notes, word split or time.

    LINE is its number in `show`.
    """
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import open_item, run_linked
    from pipelines.song_analysis import commands

    home, item = open_item(item_id, "song", by_title=True)
    commands.correct(home, CorrectRequest.parse({"id": item.id, **options}))
    run_linked(home, item)
    printing.items(home, [item], as_json=as_json)


@click.command()
@flags.item_id
@click.argument("line", type=int)
@flags.options_of(RedoRequest)
@flags.detach
@flags.as_json
def redo(item_id: str, detach: bool, as_json: bool, **options: Any) -> None:
    """Ask the model about one line again. LINE is its number in `show`."""
    from pipelines.core.cli.running import open_item, run_item
    from pipelines.song_analysis import commands
    from pipelines.song_analysis.states import EXIT_CODES, SongState

    home, item = open_item(item_id, "song", by_title=True)
    request = RedoRequest.parse({"id": item.id, **options})
    try:
        run_item(home, lambda: commands.redo(home, request), detach=detach, as_json=as_json)
    except click.exceptions.Exit as end:
        if end.exit_code or detach or not commands.redo_has_failed(home, request):
            raise
        click.echo(f"backline: line {request.line} got no new answer, and is unchanged.", err=True)
        raise click.exceptions.Exit(EXIT_CODES[SongState.PARTIAL]) from None


@click.command()
@click.argument("word", required=False)
@click.option("--top", type=click.IntRange(0, 10**9), default=30, help="How many words to print.")
@click.option(
    "--format",
    type=click.Choice(["csv", "anki"], case_sensitive=False),
    help="With anki, also write one deck for all songs.",
)
@click.option("--out", type=flags.PATH, metavar="DIR", help="Write the files here.")
@flags.options_of(WordChoice)
@flags.as_json
def vocabulary(
    word: str | None, top: int, format: str | None, out: Path | None, as_json: bool, **choice: Any
) -> None:
    """The words of all songs: how often, and in which songs. With WORD, the lines that have it."""
    from pipelines.core.cli import printing
    from pipelines.song_analysis import library
    from resources.home import open_home

    if word is not None:
        if format or out or any(choice.values()):
            raise Refused("With a WORD no file is written, so the only flag is --json.")
        _print_occurrences(word, library.find_word(open_home(), word), as_json)
        return
    home, options = open_home(), WordChoice.parse(choice).options()
    deck = library.write_deck(home, out, options) if format == "anki" else None
    found = library.write_vocabulary(home, out, options)
    if as_json:
        rows = found.words.to_json(orient="records", lines=True, force_ascii=False)
        click.echo(rows.strip(), nl=len(found.words) > 0)
    else:
        shown = found.words[options.function_words | ~found.words["function_word"].astype(bool)]
        hidden = ["language", "pos", "song_count", "function_word"]
        printing.frame(shown.head(top).drop(columns=hidden))
        counts = f"Songs: {found.songs:,}. Words: {len(found.words):,}."
        click.echo(f"\n{counts} All are in {found.path}")
    if deck:
        click.echo(f"The deck is {deck}", err=as_json)


def _print_occurrences(word: str, found: Sequence["Occurrence"], as_json: bool) -> None:
    if not found:
        click.echo(f"No song has the word {word!r}.", err=as_json)
    elif as_json:
        click.echo("\n".join(each.model_dump_json() for each in found))
    else:
        rows = table("Word", "Song", "#", "Line")
        for each in found:
            sung = each.sung_meaning and f"{each.sung_form}: {each.sung_meaning}"
            reading = each.reading if each.reading != each.word else ""
            about = filter(None, (f"{each.word} {reading}", each.meaning, sung))
            line = Text.assemble(each.line, (f"\n{each.translation}".rstrip(), "dim"))
            line.highlight_words([each.sung_form], "bold")
            where = Text.assemble(each.song, (f"\n{each.id}", "dim"))
            rows.add_row(Text("\n".join(about)), where, str(each.number), line)
        console().print(rows)


def _no_model_hint(tx: "sa.Connection", ids: Sequence[str]) -> str | None:
    from pipelines.song_analysis.commands import has_no_model
    from resources.llm.providers import HOW_TO_ADD_A_MODEL

    hint = f"No model, so no translations. To add one, {HOW_TO_ADD_A_MODEL}."
    return hint if has_no_model(tx, ids) else None


def show_song(title: str, details: Mapping[str, Any]) -> None:
    song, out = Song.model_validate(details), console()
    by = f" · {song.artist}" if song.artist else ""
    out.print(Text.assemble((title, "bold"), f"{by} · {song.language} → {song.to}\n"))
    columns = {
        "#": [Text(str(line.number), "dim") for line in song.lines],
        "Time": [_time(line) for line in song.lines],
        "Line": [_with_readings(line) for line in song.lines],
        "Translation": [_translation(line) for line in song.lines],
        "Words": [Text("" if song.model else _words(line)) for line in song.lines],
    }
    shown = {header: cells for header, cells in columns.items() if any(cells)}
    rows = table(*shown)
    for row in zip(*shown.values(), strict=True):
        rows.add_row(*row)
    out.print(rows, "")
    if summary := song.summary:
        level = f"Difficulty: {summary.difficulty}. {summary.difficulty_reason}"
        out.print(Text(summary.theme, "bold"), Text(f"{summary.story}\n{level}\n"), sep="\n")
    for part in song.set_aside[:_SET_ASIDE_SHOWN]:
        note = f"Set aside, line {part.line_number} ({part.reason}): {part.text[:80]}"
        out.print(Text(note, "dim"))
    if len(song.set_aside) > _SET_ASIDE_SHOWN:
        out.print(Text(f"…and {len(song.set_aside) - _SET_ASIDE_SHOWN} more; see --json.", "dim"))
    for warning in song.warnings:
        out.print(Text(f"Warning: {warning}", "yellow"), soft_wrap=True)


def _time(line: Line) -> Text:
    if line.start_ms is None:
        return Text("" if line.sung else "unsung", "dim")
    if line.timing == "estimated":
        return Text(f"~{clock(line.start_ms)}", "yellow")
    return Text(clock(line.start_ms), "dim")


def _with_readings(line: Line) -> Text:
    below = dict.fromkeys(filter(None, (line.reading, line.romanization)))
    return Text.assemble(line.text, *((f"\n{each}", "dim") for each in below if each != line.text))


def _translation(line: Line) -> Text:
    parts = [Text(line.translation)] if line.translation else []
    if line.corrected:
        parts.append(Text(f"(corrected: {', '.join(line.corrected)})", "green"))
    if line.file_translation:
        parts.append(Text(f"file: {line.file_translation}", "dim"))
    if line.state != "succeeded" or line.reason == "redo_failed":
        why = f": {line.reason}" if line.reason else ""
        parts.append(Text(f"({line.state}{why})", "red" if line.state == "failed" else "yellow"))
    return Text("\n").join(parts)


def _words(line: Line) -> str:
    return " · ".join(word.surface for word in line.words if word.is_lexical)


HEADING = "Songs"
COMMANDS = [song, export, correct, redo, vocabulary]
VIEWS = {"song": View(show_song, _no_model_hint)}
