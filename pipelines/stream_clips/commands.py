"""Submitting recordings, for the command line, the console, the inbox and jobs."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.stream_clips import approval, broadcasts, lifecycle, recorders
from pipelines.stream_clips.kind import STREAMS
from pipelines.stream_clips.profiles import find_profile, with_profile, with_profiles_hold
from pipelines.stream_clips.publishing import (
    COLLECTIONS,
    is_configured,
    posted_videos,
    publisher_of,
    release_of,
    require_bilibili,
)
from pipelines.stream_clips.records import SourceFile, Stream, StreamSpec
from pipelines.stream_clips.request import CLIP_OPTIONS, SOUND_OPTIONS, HoldPolicy, StreamRequest
from pipelines.stream_clips.states import RUN_ORDER, StepName, StreamState, StreamStepState
from pipelines.stream_clips.subtitles.options import SUBTITLE_OPTIONS, subtitle_options
from pipelines.stream_clips.tables import deleted_recordings, stream_tasks
from resources.digest import digest
from resources.errors import Refused, WorkError, blaming_setting
from resources.home import Home
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.media.identity import content_id
from resources.publishers.publisher import PublisherName
from resources.settings import Settings
from resources.system.files import absolute, make_folder, resolve_path
from resources.text import printable
from resources.translation import _

# The reasons with which a stream stops when its files cannot be had.
LOST_RECORDING = ("recording_missing", "recording_changed", "recording_unreadable")


def submit_broadcast(home: Home, *paths: Path) -> Item:
    """Submit a broadcast's files from the inbox, without those that a stream has already."""
    # A recorder may keep a fragment beside its conversion. The larger is likelier to be whole.
    by_name = {path.stem: path for path in sorted(paths, key=lambda path: path.stat().st_size)}
    sources = _sources([path for path in paths if path in by_name.values()])
    with home.store.read() as tx:
        rows = tx.execute(sa.select(*stream_tasks.c["id", "request"])).all()
        others = deleted_recordings.c.task_id != _item_of(sources).id
        deleted = tx.scalars(sa.select(deleted_recordings.c.request).where(others)).all()
    known = [(row.id, StreamSpec.model_validate(row.request).sources) for row in rows]
    owners = {source.content_id: id_ for id_, its_own in known for source in its_own}
    new = [source for source in sources if source.content_id not in owners]
    if not new and _item_of(sources).id not in dict(known):
        return Item(STREAMS, owners[sources[0].content_id])
    # A converted or longer copy of a recording has new content, but not new songs.
    earlier = [source for _id, its_own in known for source in its_own]
    earlier += [source for each in deleted for source in StreamSpec.model_validate(each).sources]
    starts = {_start_of(source.path) for source in earlier} - {None}
    contents = {source.content_id for source in earlier}
    is_copy = any(_start_of(each.path) in starts or each.content_id in contents for each in new)
    files = tuple(source.path for source in new or sources)
    return submit(home, StreamRequest(path=files, join=True, review=is_copy), retry=False)


def _start_of(path: Path) -> tuple[str, datetime] | None:
    """Return whose recording it is and when it began, which a copy in any folder shares."""
    origin = recorders.describe(path)
    owner = origin.room or origin.streamer or path.stem
    return (owner, origin.started_at) if origin.started_at else None


def submit_all(home: Home, request: StreamRequest) -> Item:
    """Submit each broadcast among the files, once they are written. Return the first."""
    broadcasts.wait_until_written(request.path, lambda _path: None)
    groups = [request.path] if request.join else broadcasts.group(home, request.path)
    joined = (request.model_copy(update={"path": tuple(each), "join": True}) for each in groups)
    first, *_others = (submit(home, each) for each in joined)
    return first


def submit_written(home: Home, request: StreamRequest) -> Item:
    """Submit a recording for someone who cannot wait for it to stop growing."""

    def refuse(path: Path) -> None:
        raise Refused(
            _("{path} is still being written. Add it when it has ended.", path=printable(str(path)))
        )

    broadcasts.wait_until_written(request.path, refuse)
    return submit(home, request)


def submit(home: Home, request: StreamRequest, *, retry: bool = True) -> Item:
    """Create the stream, or retry the one that the same content made before, under any name."""
    from resources.speech import require_extra  # It loads numpy, which other commands avoid.

    require_extra("Clipping a stream")
    settings = home.settings
    if len(request.path) > 1 and not request.join:
        raise Refused(_("Give one recording, or join the files if they are parts of one stream."))
    sources = _sources(request.path)
    item, first = _item_of(sources), sources[0].path
    origin = broadcasts.origins_of(home, [first])[first]
    origin = origin.model_copy(update={"streamer": request.streamer or origin.streamer})
    with home.store.read() as tx:
        is_known = tx.scalar(sa.select(sa.exists().where(stream_tasks.c.id == item.id)))
        stored = Stream.load(tx, item.id) if is_known else None
    if stored and "bilibili" in set(request.publish) - set(stored.destinations):
        if profile := find_profile(settings, stored.request.origin, first):
            request = with_profiles_hold(request, settings, profile, stored.request.hold_policy)
    elif not stored and (profile := find_profile(settings, origin, first)):
        request = with_profile(request, settings, profile)
        if not origin.streamer and profile.strip() != origin.room:
            origin = origin.model_copy(update={"streamer": profile})
    if songbook := request.songbook or settings.songbook:
        from pipelines.stream_clips.naming.songbook import check_songbook

        # Now, so that a wrong path is not found out after an hour of transcribing.
        with nullcontext() if request.songbook else blaming_setting("BACKLINE_SONGBOOK"):
            check_songbook(songbook := absolute(resolve_path(settings.start_folder, songbook)))
    if request.dry_run:  # The destinations are not stored either, or a later `resume` would post.
        request = request.model_copy(update={"publish": (), "until": StepName.SPLIT})
    if "bilibili" in request.publish:
        require_bilibili(settings)
    model = choose_model(settings, request.model)
    if request.out:
        make_folder(request.out)
    spec = StreamSpec(
        sources=sources,
        origin=origin,
        songbook=songbook,
        model=model,
        full_video=request.full_video,
        library=request.out or absolute(settings.library_folder),
        **request.model_dump(include=SOUND_OPTIONS),
        **subtitle_options(home, item.id, request, songbook),
    ).routed(request.publish or ["folder"], _asked_hold(request, settings) or "never")
    title = printable(origin.title or origin.streamer or first.stem)
    with home.store.write() as tx:
        budgets.require_price(tx, settings, model)
        if not lifecycle.create(tx, item.id, title=title, request=spec, until=_last_step(request)):
            known = Stream.load(tx, item.id).request.model_copy(update={"sources": sources})
            lifecycle.save(tx, item.id, request=known)
            if retry:
                _resubmit(tx, home, item, request, spec)
        elif spec.to:
            lifecycle.add_subtitles_step(tx, item.id)
    return item


def relocate(home: Home, item: Item, place: Path) -> None:
    """Find a stream's moved files at `place`: one of them, or their folder. It approves nothing."""
    with home.store.read() as tx:
        sources = Stream.load(tx, item.id).request.sources
    found = tuple(_moved(source, place) for source in sources)
    with home.store.write() as tx:
        row, spec = items.lock(tx, item), Stream.load(tx, item.id).request
        lifecycle.save(tx, item.id, request=spec.model_copy(update={"sources": found}))
        if row.reason in LOST_RECORDING:
            items.retry_in(tx, item, RetryRequest(Source.RESUBMISSION))


def _moved(source: SourceFile, place: Path) -> SourceFile:
    """Return the file with the same content. A renamed one is looked for among its own format."""
    folder, name = place if place.is_dir() else place.parent, source.path.name
    others = (path for path in folder.glob("*") if path.suffix == source.path.suffix)
    for path in chain([place, folder / name, source.path], others):
        with suppress(WorkError):  # It is no file that can be read.
            if path.is_file() and content_id(path) == source.content_id:
                return source.model_copy(update={"path": absolute(path)})
    problem = _("{name} is not in {folder}, or its content has changed. Nothing was changed.")
    raise Refused(problem.format(name=printable(name), folder=printable(str(folder))))


def _sources(paths: Sequence[Path]) -> tuple[SourceFile, ...]:
    """Identify the fragments in order, each once. A recorder may leave an empty one behind."""
    filled = [path for path in paths if not (os.path.isfile(path) and path.stat().st_size == 0)]  # noqa: PTH113
    files = map(_source, recorders.in_order(filled or paths))
    return tuple({source.content_id: source for source in files}.values())


def _item_of(sources: Sequence[SourceFile]) -> Item:
    return Item(STREAMS, f"{STREAMS.name}-{digest([source.content_id for source in sources])}")


def _asked_hold(request: StreamRequest, settings: Settings) -> HoldPolicy | None:
    return request.asked_hold or ("always" if settings.review_songs else None)


def _last_step(request: StreamRequest) -> StepName | None:
    """The step to stop after. The collections come last, so stopping there means no stop."""
    return StepName(request.until) if request.until and request.until not in COLLECTIONS else None


def preview(
    home: Home, stream_id: str, destinations: Sequence[PublisherName]
) -> Mapping[str, Any] | None:
    """What would be published. None before the songs are cut, or when there are none."""
    with home.store.read() as tx:
        stream, done = Stream.load(tx, stream_id), lifecycle.done_steps(tx, stream_id)
    if done.get(StepName.SPLIT) != StreamStepState.SUCCEEDED:
        return None
    release, names = release_of(stream), destinations or stream.destinations
    previews = (publisher_of(stream, home.settings, name).preview(release) for name in names)
    return {key: value for each in previews for key, value in each.items()}


def _resubmit(
    tx: sa.Connection, home: Home, item: Item, request: StreamRequest, new: StreamSpec
) -> None:
    """Apply a request's options to a known recording, and reopen the first step affected.

    An unset option keeps its stored value. `until` is the exception: it holds for one submission.
    """
    items.end_dead_lease(tx, item)
    row = items.lock(tx, item)
    is_running = row.claim_token is not None
    stream, last_step = Stream.load(tx, item.id), _last_step(request)
    asked = {
        "songbook": request.songbook or stream.request.songbook or new.songbook,
        "library": request.out,
        "origin": request.streamer
        and stream.request.origin.model_copy(update={"streamer": request.streamer}),
        "full_video": request.full_video,
    }
    changes = {k: v for k, v in asked.items() if v and v != getattr(stream.request, k)}
    sound = new.model_dump(include=SOUND_OPTIONS, exclude_none=True)
    changes |= {k: v for k, v in sound.items() if v != getattr(stream.request, k)}
    subtitles = new.model_dump(include=SUBTITLE_OPTIONS)
    changes |= {k: v for k, v in subtitles.items() if v != getattr(stream.request, k)}
    destinations = _destinations(stream, request.publish, row.state)
    hold = _asked_hold(request, home.settings) or stream.request.hold_policy
    if is_running:
        is_rerouted = (destinations, hold) != (set(stream.destinations), stream.request.hold_policy)
        if changes or is_rerouted or last_step not in (None, stream.until):
            raise Refused(
                _("{id} is running with other options. Cancel it or wait, then repeat.", id=item.id)
            )
    else:
        model = new.model if request.model else stream.request.model or new.model
        spec = stream.request.model_copy(update={**changes, "model": model})
        spec, approvals = spec.routed(destinations, hold), approval.approvals_of(stream)
        # Drop the pause without approving the review: this command may be a loop over a folder.
        lifecycle.save(tx, item.id, request=spec, approvals=approvals, pause=None)
        if spec.to:
            lifecycle.add_subtitles_step(tx, item.id)
        changed = [*changes, *["destinations"] * (not destinations <= set(stream.destinations))]
        changed += ["model"] * bool(spec.to and model != stream.request.model)
        if first := _first_affected(tx, Stream.load(tx, item.id), changed, home.settings):
            lifecycle.reopen(tx, item.id, first)
    items.retry_in(tx, item, RetryRequest(Source.RESUBMISSION))
    until = stream.until if is_running else last_step
    # A resubmission does not answer the question that a failed step has asked.
    lifecycle.save(tx, item.id, until=until, answers=stream.answers)


def _destinations(
    stream: Stream, asked: Collection[PublisherName], state: str
) -> set[PublisherName]:
    """Return the destinations asked for, and those that have the songs already.

    Bilibili is given up if the stream has stopped at a failure, which may be the site's.
    """
    if not asked:
        return set(stream.destinations)
    has_songs = {
        "folder": "folder" in stream.journals,
        "bilibili": bool(posted_videos(stream)) and state != StreamState.FAILED_MANUAL,
    }
    return {*asked, *(name for name in stream.destinations if has_songs[name])}


def _first_affected(
    tx: sa.Connection, stream: Stream, changes: Collection[str], settings: Settings
) -> StepName | None:
    done = lifecycle.done_steps(tx, stream.id)
    if "language" in changes or ("sound_track" in changes and not stream.songs):
        return StepName.INGEST
    if "songbook" in changes and any(song.is_open_to_naming for song in stream.songs or ()):
        return StepName.SONG_DETECT
    if done.get(StepName.SPLIT) != StreamStepState.SUCCEEDED:
        return None
    if not CLIP_OPTIONS.isdisjoint(changes) or ("burn" in changes and not stream.request.burn):
        return StepName.SPLIT
    if not {*SUBTITLE_OPTIONS, "model"}.isdisjoint(changes):
        return StepName.SUBTITLES
    moves_library = "folder" in stream.destinations and {"library", "origin"} & set(changes)
    if "destinations" in changes or moves_library:
        return StepName.PUBLISH

    def is_left_out(step: StepName) -> bool:
        """Whether a collection was set up after the step had run without it."""
        was_filed = (stream.files or {}).get(step, "").startswith("https:")
        names = stream.destinations
        if done[step] != StreamStepState.SKIPPED:
            names = ("bilibili",) if "bilibili" in names and not was_filed else ()
        return any(is_configured(step, stream, settings, name) for name in names)

    collections = (name for name in RUN_ORDER if name in COLLECTIONS and name in done)
    otherwise = StepName.COLLECTION_A if "full_video" in changes else None
    return next(filter(is_left_out, collections), otherwise)


def _source(path: Path) -> SourceFile:
    """Identify a readable file by its content. Ingest checks that it is a recording."""
    shown = printable(str(path))
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise Refused(_("{path}: there is no such file.", path=shown))
    if not path.is_file():
        raise Refused(_("{path}: it is not a file. Name the recordings themselves.", path=shown))
    if not os.access(path, os.R_OK):
        raise Refused(_("{path}: you may not read it.", path=shown))
    if path.stat().st_size == 0:
        raise Refused(_("{path}: the file is empty.", path=shown))
    return SourceFile(path=absolute(path), content_id=content_id(path))
