"""The commands that are about songs alone."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.core.cli import flags
from pipelines.song_analysis.exports import FORMATS
from resources.errors import Refused

if TYPE_CHECKING:
    from pipelines.core.kind import Item
    from pipelines.song_analysis.commands import Options
    from resources.home import Home


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=flags.PATH)
@click.option("--to", metavar="LANG", help="Translate into this language. Default: your locale's.")
@click.option("--from", "source_language", metavar="LANG", help="The language that is sung.")
@click.option("--model", metavar="NAME", help="The provider's model, or `local`.")
@click.option("--glossary", type=flags.PATH, metavar="FILE", help="Terms to translate one way.")
@click.option("--encoding", metavar="NAME", help="The file's encoding, if the guess is wrong.")
@click.option("--out", type=flags.PATH, metavar="DIR", help="Write the files here.")
@click.option("--audio", type=flags.PATH, metavar="FILE", help="A recording for the study sheet.")
@flags.detach
@flags.as_json
def song(files: Sequence[Path], detach: bool, as_json: bool, **typed: Any) -> None:
    """Analyse lyrics line by line.

    FILE is LRC, SRT, VTT, ASS or plain text, a folder of them, or - for standard input.
    """
    from pipelines.core.cli.running import submit_and_work
    from pipelines.song_analysis.commands import Options
    from resources.home import open_home

    home = open_home()
    options = Options.of(home.settings, **typed)
    paths = list(_expand(files))
    if options.audio and len(paths) > 1:
        raise Refused("--audio belongs to one song, but several were given.")
    piped = _read_standard_input() if Path("-") in paths else b""
    submit_and_work(
        home,
        paths,
        lambda path: _submit(home, path, piped, options),
        detach=detach,
        as_json=as_json,
    )


def _submit(home: "Home", path: Path, piped: bytes, options: "Options") -> "Item":
    from pipelines.song_analysis import commands

    if path == Path("-"):
        return commands.submit_text(home, piped, "standard input", options)
    if path.is_dir():
        raise Refused(f"{path}: the folder has no lyric files (LRC, SRT, VTT, ASS or TXT).")
    return commands.submit_file(home, path, options)


def _expand(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder stands for the lyric files in it. An empty one stays, to be refused."""
    from pipelines.song_analysis.commands import is_lyric_file

    for path in dict.fromkeys(paths):
        inside = sorted(path.rglob("*")) if path.is_dir() else []
        found = [
            each for each in inside if each.is_file() and is_lyric_file(each.relative_to(path))
        ]
        yield from found or [path]


def _read_standard_input() -> bytes:
    from resources.lyric_files import MAX_BYTES

    if sys.stdin.isatty():
        click.echo("Paste the lyrics, then press Ctrl-D.", err=True)
    return sys.stdin.buffer.read(MAX_BYTES + 1)


@click.command()
@flags.item_id
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="May be given several times. Default: all that the song has.",
)
@click.option("--out", type=flags.PATH, metavar="DIR", help="Write the files here.")
@click.option("--audio", type=flags.PATH, metavar="FILE", help="A recording for the study sheet.")
@flags.as_json
def export(
    item_id: str, formats: Sequence[str], out: Path | None, audio: Path | None, as_json: bool
) -> None:
    """Write a song's files again, with no model call."""
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import open_item
    from pipelines.song_analysis import commands

    home, item = open_item(item_id, "song")
    written = commands.export(home, item.id, formats, out, audio)
    if as_json:
        printing.items(
            home, [item], as_json=True, more=lambda it: {"files": {**it.files, **written}}
        )
    else:
        click.echo("\n".join(written.values()))


@click.command()
@flags.item_id
@click.argument("line", type=int)
@click.option("--translation", metavar="TEXT", help="The line's translation.")
@click.option("--reading", metavar="TEXT", help="The reading of the line, or of --word.")
@click.option("--word", metavar="TEXT", help="The part of the line that --reading is for.")
@click.option("--clear", is_flag=True, help="Drop the line's earlier corrections.")
@flags.as_json
def correct(item_id: str, line: int, as_json: bool, **typed: Any) -> None:
    """Correct a line's translation or reading. LINE is its number in `show`."""
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import open_item
    from pipelines.song_analysis import corrections

    home, item = open_item(item_id, "song")
    corrections.correct(home, item, line, **typed)
    printing.items(home, [item], as_json=as_json)


@click.command()
@flags.item_id
@click.argument("line", type=int)
@click.option("--hint", metavar="TEXT", help="What the model should know or do differently.")
@flags.detach
@flags.as_json
def redo(item_id: str, line: int, hint: str | None, detach: bool, as_json: bool) -> None:
    """Ask the model about one line again. LINE is its number in `show`."""
    from pipelines.core.cli.running import open_item, work_on
    from pipelines.core.foreground import catching_interrupts
    from pipelines.song_analysis import corrections

    home, item = open_item(item_id, "song")
    with catching_interrupts() as interrupted:
        corrections.redo(home, item, line, hint)
        work_on(home, [item], interrupted, detach=detach, as_json=as_json)


@click.command()
@click.option("--top", type=click.IntRange(0), default=30, help="How many words to print.")
@click.option("--out", type=flags.PATH, metavar="DIR", help="Write the CSV file here.")
@flags.as_json
def vocabulary(top: int, out: Path | None, as_json: bool) -> None:
    """The words of all songs: how often, and in which songs."""
    from pipelines.core.cli import printing
    from pipelines.song_analysis.library import write_vocabulary
    from resources.home import open_home

    found = write_vocabulary(open_home(), out)
    if as_json:
        click.echo(
            found.words.to_json(orient="records", lines=True, force_ascii=False).strip(),
            nl=len(found.words) > 0,
        )
        return
    printing.frame(found.words.head(top).drop(columns=["language", "pos", "song_count"]))
    click.echo(f"\nSongs: {found.songs:,}. Words: {len(found.words):,}. All are in {found.path}")


COMMANDS = [song, export, correct, redo, vocabulary]
