"""What a person can ask of recordings. The command line, the inbox and the jobs all come here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from pipelines.items import commands as items
from pipelines.items.pipeline import Item
from pipelines.stream_clips import lifecycle, recorders
from pipelines.stream_clips.lifecycle import step_id
from pipelines.stream_clips.pipeline import STREAMS
from pipelines.stream_clips.records import Request, Source, Stream
from pipelines.stream_clips.states import DONE, Name
from pipelines.stream_clips.tables import stream_steps, stream_tasks
from resources.digest import digest
from resources.errors import MissingExtra, Refused
from resources.files import absolute, make_folder, printable
from resources.home import Home
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.media.identity import content_id
from resources.settings import Settings

_NEEDED = ("av", "ctranslate2", "faster_whisper", "rapidfuzz")
# What recorders write beside a recording: chat, pictures and notes.
_SIDE_FILES = (".xml", ".json", ".jsonl", ".ass", ".srt", ".txt", ".log", ".jpg", ".jpeg", ".png")


@dataclass(frozen=True)
class Options:
    """How to clip, already checked. None leaves a known recording's choice as it was."""

    songbook: Path | None
    model: str | None
    review: bool
    out: Path | None
    until: Name | None

    @classmethod
    def of(
        cls,
        settings: Settings,
        *,
        songbook: Path | None = None,
        model: str | None = None,
        review: bool = False,
        out: Path | None = None,
        until: str | None = None,
    ) -> Self:
        """Take the words that a person typed, and fill the rest in from the settings."""
        if not all(map(find_spec, _NEEDED)):
            raise MissingExtra("Clipping a stream", "streams")
        if until is not None and until not in tuple(Name):
            raise Refused(f"until must be one of the steps: {', '.join(Name)}.")
        if book := songbook or settings.songbook:
            from pipelines.stream_clips.naming import read_songbook

            # Read now, so that a wrong path is not found out after an hour of transcribing.
            read_songbook(book := absolute(book))
        return cls(
            songbook=book,
            model=choose_model(settings, model),
            review=review or settings.review_songs,
            out=out and absolute(out),
            until=Name(until) if until else None,
        )


def is_recording(name: str) -> bool:
    return not name.lower().endswith(_SIDE_FILES)


def submit_dropped_file(home: Home, path: Path) -> Item:
    return submit(home, [path], Options.of(home.settings), retry=False)


def submit(home: Home, fragments: Sequence[Path], options: Options, *, retry: bool = True) -> Item:
    """Create the task, or take up the one that this content made before, under whatever name."""
    by_content = {
        source.content_id: source for source in map(_source, recorders.in_order(fragments))
    }
    sources = tuple(by_content.values())
    item = Item(STREAMS, f"{STREAMS.kind}-{digest(list(by_content))}")
    origin = recorders.describe(sources[0].path)
    if options.out:
        make_folder(options.out)
    request = Request(
        sources=sources,
        origin=origin,
        songbook=options.songbook,
        model=options.model,
        review=options.review,
        library=options.out or absolute(home.settings.library or home.path / "library"),
    )
    title = printable(origin.title or origin.streamer or sources[0].path.stem)
    with home.store.write() as tx:
        budgets.require_price(tx, home.settings, options.model)
        if lifecycle.create(tx, item.id, title=title, request=request, until=options.until):
            return item
        row, known = items.lock(tx, item), Stream.load(tx, item.id).request
        changes: dict[str, object] = {"sources": sources}
        if retry and row.claim_token is None:
            changes |= _changes(known, request, options)
            if "library" in changes:
                lifecycle.reopen(tx, item.id, Name.PUBLISH)
        lifecycle.save(tx, item.id, request=known.model_copy(update=changes))
        stop = stream_steps.select().filter_by(id=step_id(item.id, options.until or Name.INGEST))
        is_past = options.until is not None and tx.execute(stop).one().state in DONE
        # Only `resume` approves a review: the same command again may be a loop over a folder.
        in_review = tx.scalar(sa.select(stream_tasks.c.pause).filter_by(id=item.id)) == "review"
        if is_past or in_review or not retry:
            return item
        lifecycle.save(tx, item.id, until=options.until, pause=None)
    items.retry(home, item, probe_now=False)
    return item


def _changes(known: Request, asked: Request, options: Options) -> dict[str, object]:
    changes: dict[str, object] = {"model": asked.model, "review": known.review or asked.review}
    if options.songbook:
        changes["songbook"] = options.songbook
    if options.out and options.out != known.library:
        changes["library"] = options.out
    return changes


def _source(path: Path) -> Source:
    """Whether it is a recording at all is for ingest to find out."""
    shown = printable(str(path))
    if not path.exists():
        raise Refused(f"{shown}: there is no such file.")
    if not path.is_file():
        raise Refused(f"{shown}: it is not a file. Name the recordings themselves.")
    if not os.access(path, os.R_OK):
        raise Refused(f"{shown}: you may not read it.")
    if path.stat().st_size == 0:
        raise Refused(f"{shown}: the file is empty.")
    return Source(path=absolute(path), content_id=content_id(path))
