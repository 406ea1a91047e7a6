"""What a person can ask of recordings. The command line, the inbox and the jobs all come here."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast, get_args

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core import kind as core_kind
from pipelines.core.kind import Item, RetryRequest
from pipelines.stream_clips import lifecycle, recorders, review, set_list
from pipelines.stream_clips.kind import STREAMS
from pipelines.stream_clips.publishing import COLLECTIONS, is_configured, publisher_of, release_of
from pipelines.stream_clips.records import Source, Stream, StreamSpec
from pipelines.stream_clips.songs import StreamSong
from pipelines.stream_clips.states import RUN_ORDER, StepName, StreamStepState
from resources.digest import digest
from resources.errors import Refused
from resources.home import Home
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.media.identity import content_id
from resources.publishers.publisher import PublisherName
from resources.settings import Settings
from resources.store.frozen_workers import kill_frozen_workers
from resources.system.files import absolute, make_folder, write_or_explain
from resources.text import printable


@dataclass(frozen=True)
class Options:
    """How to clip, already checked. None leaves a known recording's choice as it was."""

    songbook: Path | None
    model: str | None
    review: bool
    out: Path | None
    until: StepName | None
    publisher: PublisherName | None
    full_video: str | None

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
        publish: str | None = None,
        full_video: str | None = None,
    ) -> Self:
        """Take the words that a person typed, and fill the rest in from the settings."""
        from resources.speech import require_extra  # It loads numpy, which other commands spare.

        require_extra("Clipping a stream")
        if until is not None and until not in tuple(StepName):
            raise Refused(f"until must be one of the steps: {', '.join(StepName)}.")
        if publish not in (None, *get_args(PublisherName)):
            raise Refused(f"publish must be one of: {', '.join(get_args(PublisherName))}.")
        found = re.search(r"BV[0-9A-Za-z]{10}", full_video or "")
        if full_video is not None and not found:
            raise Refused("The full video must be a BV id, such as BV1xx411c7mD, or its address.")
        if book := songbook or settings.songbook:
            from pipelines.stream_clips.naming import check_songbook

            # Now, so that a wrong path is not found out after an hour of transcribing.
            check_songbook(book := absolute(book))
        return cls(
            songbook=book,
            model=choose_model(settings, model),
            review=review or settings.review_songs,
            out=out and absolute(out),
            # There is nothing to stop before once the collections are reached.
            until=StepName(until) if until and until not in COLLECTIONS else None,
            publisher=cast(PublisherName | None, publish),
            full_video=found[0] if found else None,
        )


def submit_dropped_file(home: Home, path: Path) -> Item:
    return submit(home, [path], Options.of(home.settings), retry=False)


def submit(home: Home, fragments: Sequence[Path], options: Options, *, retry: bool = True) -> Item:
    """Create the task, or take up the one that this content made before, under whatever name."""
    by_content = {
        source.content_id: source for source in map(_source, recorders.in_order(fragments))
    }
    sources = tuple(by_content.values())
    item = Item(STREAMS, f"{STREAMS.name}-{digest(list(by_content))}")
    origin = recorders.describe(sources[0].path)
    if options.out:
        make_folder(options.out)
    request = StreamSpec(
        sources=sources,
        origin=origin,
        songbook=options.songbook,
        model=options.model,
        review=options.review,
        publisher=options.publisher or "folder",
        full_video=options.full_video,
        library=options.out or absolute(home.settings.library or home.path / "library"),
    )
    title = printable(origin.title or origin.streamer or sources[0].path.stem)
    kill_frozen_workers(home.store, home.path)
    with home.store.write() as tx:
        budgets.require_price(tx, home.settings, options.model)
        if not lifecycle.create(tx, item.id, title=title, request=request, until=options.until):
            known = Stream.load(tx, item.id).request.model_copy(update={"sources": sources})
            lifecycle.save(tx, item.id, request=known)
            if retry:
                _take_up(tx, home, item, options)
    return item


def approve(home: Home, item: Item, cuts: Sequence[review.Cut], version: str) -> None:
    """Correct `songs.txt` and resume, in one move. `version` is that of the list they edited."""
    kill_frozen_workers(home.store, home.path)
    with home.store.write() as tx:
        items.end_dead_lease(tx, item)
        task, stream = items.lock(tx, item), Stream.load(tx, item.id)
        if (listed := review.listed(stream)) is None:
            raise Refused(f"The songs of {item.id} have not been found yet.")
        if task.claim_token is not None:
            raise Refused(f"{item.id} is at work. Wait for it or cancel it, then approve again.")
        if version != listed.version:
            raise Refused("The songs were changed elsewhere meanwhile, so nothing was approved.")
        songs = review.corrected(cuts, listed.songs, stream.duration_ms or 0)
        # Stored first, since the file has whole seconds and takes the rest from what is stored.
        lifecycle.take_new_cuts(tx, task, stream, songs, called="The list")
        _replace_set_list(listed, songs)
        items.retry_in(tx, item, RetryRequest())
        # Approving songs is no answer to what a failed step has asked.
        lifecycle.save(tx, item.id, approved=True, answers=stream.answers)


def _replace_set_list(listed: review.CurrentSetList, songs: Sequence[StreamSong]) -> None:
    """A file with a person's own writing in it is kept beside the new one."""
    path = listed.path
    if songs == listed.songs and not listed.problem:
        return
    if path.is_file() and (old := path.read_bytes()) != set_list.to_text(listed.songs).encode():
        write_or_explain(path.with_stem(f"songs-before-{digest(old.hex(), length=6)}"), old)
    write_or_explain(path, set_list.to_text(songs).encode())


def preview(home: Home, task_id: str, publisher: PublisherName | None) -> Mapping[str, Any] | None:
    """What would be published. None before the songs are cut, or when there are none."""
    with home.store.read() as tx:
        stream, done = Stream.load(tx, task_id), lifecycle.done_steps(tx, task_id)
    if done.get(StepName.SPLIT) != StreamStepState.SUCCEEDED:
        return None
    return publisher_of(stream, home.settings, publisher).preview(release_of(stream))


def _take_up(tx: sa.Connection, home: Home, item: Item, options: Options) -> None:
    """Apply a new command's flags to a known recording, and reopen the first step affected."""
    items.end_dead_lease(tx, item)
    is_at_work = items.lock(tx, item).claim_token is not None
    stream = Stream.load(tx, item.id)
    asked = {
        "songbook": options.songbook,
        "review": options.review,
        "library": options.out,
        "publisher": options.publisher,
        "full_video": options.full_video,
    }
    changes = {k: v for k, v in asked.items() if v and v != getattr(stream.request, k)}
    if is_at_work:
        if changes or options.until not in (None, stream.until):
            raise Refused(f"{item.id} is at work with other flags. Cancel it or wait, then repeat.")
    else:
        request = stream.request.model_copy(update={**changes, "model": options.model})
        # Without its pause, a review is not approved: this command may be a loop over a folder.
        lifecycle.save(tx, item.id, request=request, pause=None)
        if first := _first_affected(tx, Stream.load(tx, item.id), changes, home.settings):
            lifecycle.reopen(tx, item.id, first)
    items.retry_in(tx, item, RetryRequest(core_kind.Source.RESUBMISSION))
    until = stream.until if is_at_work else options.until
    lifecycle.save(tx, item.id, until=until, answers=stream.answers)  # Nor is it an answer.


def _first_affected(
    tx: sa.Connection, stream: Stream, changes: Collection[str], settings: Settings
) -> StepName | None:
    done = lifecycle.done_steps(tx, stream.id)
    if done.get(StepName.SPLIT) != StreamStepState.SUCCEEDED:
        return None
    if "publisher" in changes or ("library" in changes and stream.request.publisher == "folder"):
        return StepName.PUBLISH
    skipped = (name for name in RUN_ORDER if done.get(name) == StreamStepState.SKIPPED)
    otherwise = StepName.COLLECTION_A if "full_video" in changes else None
    return next((name for name in skipped if is_configured(name, stream, settings)), otherwise)


def _source(path: Path) -> Source:
    """Whether it is a recording at all is for ingest to find out."""
    shown = printable(str(path))
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise Refused(f"{shown}: there is no such file.")
    if not path.is_file():
        raise Refused(f"{shown}: it is not a file. Name the recordings themselves.")
    if not os.access(path, os.R_OK):
        raise Refused(f"{shown}: you may not read it.")
    if path.stat().st_size == 0:
        raise Refused(f"{shown}: the file is empty.")
    return Source(path=absolute(path), content_id=content_id(path))
