"""A stream's steps as Dagster assets, with one partition for each recording."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dagster as dg

from pipelines.core.dagster import metadata
from pipelines.core.dagster.jobs import ItemRequest, command_job, item_named
from pipelines.core.dagster.ops import execute, item_checks, item_job, partitions_of
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.request import OptionalInputPath, field
from pipelines.core.run_lease import RunLease
from pipelines.stream_clips import commands, review
from pipelines.stream_clips.kind import STREAMS
from pipelines.stream_clips.records import FoundSong, Stream
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import RUN_ORDER, StepName
from pipelines.stream_clips.step_record import StepResult, StreamContext, run_stream_step
from pipelines.stream_clips.subtitles.analyses import SongAnalyser
from resources.clock import clock_time
from resources.home import Home
from resources.llm.resource import ModelResource

streams = partitions_of(STREAMS)
_ABOUT = {
    StepName.INGEST: ("The recording, checked, and its sound.", ()),
    StepName.TRANSCRIBE: ("What is said and sung, with its times.", ("transcript",)),
    StepName.SONG_DETECT: (
        "Where each song starts and ends, and its name.",
        ("songs_txt", "songs_json"),
    ),
    StepName.SPLIT: ("A clip for each song, and the songs-only video.", ("clips", "songs_only")),
    StepName.SUBTITLES: ("Each clip's lyrics, timed and translated, if asked for.", ("clips",)),
    StepName.PUBLISH: ("The clips and the songs-only video, published.", ("library", "published")),
    StepName.COMMENT: ("The set list with its times, published.", ("set_list",)),
    StepName.COLLECTION_B: ("The songs-only video in its collection.", ("collection_b",)),
    StepName.COLLECTION_A: ("The full stream in its collection.", ("collection_a",)),
}
# For the lineage alone. By default Dagster would look for a song with the stream's own id, and
# refuse every backfill.
_SONGS = dg.AssetDep("song_analysis", partition_mapping=dg.SpecificPartitionsPartitionMapping([]))
# Beside the step before. A run of the assets without `stream_subtitles` keeps its order too.
_ALSO_AFTER = {StepName.SUBTITLES: [_SONGS], StepName.PUBLISH: [dg.AssetDep("stream_split")]}
_CHECKS = {
    "clips_are_whole": "Every song has a clip, which is as long as the song.",
    "songs_are_named": "Every song has a title.",
}
# A cut starts and ends on a whole frame, and a recording may have lost some.
_LENGTH_TOLERANCE_MS = 2000


def _step_asset(name: StepName, after: StepName | None) -> dg.AssetsDefinition:
    key, is_split = f"stream_{name}", name is StepName.SPLIT

    @dg.asset(
        name=key,
        description=_ABOUT[name][0],
        deps=[f"stream_{after}", *_ALSO_AFTER.get(name, ())] if after else None,
        group_name="streams",
        partitions_def=streams,
        output_required=False,
        check_specs=item_checks(STREAMS, key, _CHECKS) if is_split else None,
    )
    def step(
        context: dg.AssetExecutionContext,
        home: HomeResource,
        model: ModelResource,
        analyser: dg.ResourceParam[SongAnalyser],
    ) -> Iterator[dg.Output[None] | dg.AssetCheckResult]:
        op = context.op_execution_context
        lease = home.work_on(op, Item(STREAMS, context.partition_key), lambda lease: lease)
        work = partial(run_stream_step, lease, name, partial(_work, name, model, analyser))
        if execute(op, lease, work, is_last=lambda: name is RUN_ORDER[-1]):
            yield dg.Output(None, metadata=_metadata(lease, name))
            yield from _check_clips(lease) if is_split else ()

    return step


def _check_clips(lease: RunLease) -> Iterator[dg.AssetCheckResult]:
    with lease.home.store.read() as tx:
        songs = Stream.load(tx, lease.item_id).songs or ()

    def result(check: str, holds: Callable[[FoundSong], object]) -> dg.AssetCheckResult:
        wrong = ", ".join(clock_time(song.start_ms) for song in songs if not holds(song))
        return dg.AssetCheckResult(
            check_name=check,
            passed=not wrong,
            severity=dg.AssetCheckSeverity.WARN,
            description=f"Fails for the songs at {wrong}." if wrong else f"Songs: {len(songs)}.",
        )

    yield result("clips_are_whole", _has_whole_clip)
    yield result("songs_are_named", lambda song: song.title)


def _has_whole_clip(song: FoundSong) -> bool:
    missing_ms = song.end_ms - song.start_ms - (song.clip_ms or 0)
    return bool(song.clip and song.clip.is_file()) and abs(missing_ms) <= _LENGTH_TOLERANCE_MS


def _work(
    name: StepName, model: ModelResource, analyser: SongAnalyser, ctx: StreamContext
) -> StepResult:
    from pipelines.stream_clips import steps  # It needs the `streams` extra.

    return steps.work(name, partial(model.client, ctx.lease.home.settings), analyser, ctx)


def _metadata(lease: RunLease, name: StepName) -> dict[str, Any]:
    status, details = lease.describe()
    not_asked_for = {"state": "skipped", "message": "It was not asked for."}
    step = next((step for step in details["steps"] if step["name"] == name), not_asked_for)
    facts: dict[str, Any] = {"title": status.title, "step": step["state"]}
    facts |= {"length": clock_time(details["duration_ms"]), "note": step["message"]}
    if name is RUN_ORDER[-1]:
        facts |= metadata.of_status(lease.home, status)
    if name is StepName.PUBLISH:
        facts["bvid"] = details["bvid"]
    if name in (StepName.SONG_DETECT, StepName.SPLIT) and details["songs"]:
        rows = (
            {
                "start": clock_time(song["start_ms"]),
                "end": clock_time(song["end_ms"]),
                **{field: song[field] for field in ("title", "named_by", "confidence")},
            }
            for song in details["songs"]
        )
        facts["songs"] = dg.MetadataValue.table([dg.TableRecord(row) for row in rows])
    files = (file for file in _ABOUT[name][1] if file in status.files)
    facts |= {file: dg.MetadataValue.path(status.files[file]) for file in files}
    return {key: value for key, value in facts.items() if value is not None}


class ApproveRequest(ItemRequest):
    set_list: OptionalInputPath = field("A corrected list. By default, its `songs.txt`.", None)


def _approve(home: Home, request: ApproveRequest) -> Item:
    item = item_named(home, [STREAMS], request)
    review.approve_file(home, item, request.set_list)
    return item


step_assets = [_step_asset(*pair) for pair in zip(RUN_ORDER, (None, *RUN_ORDER), strict=False)]
_ABOUT_THE_JOB = "Does what is unfinished of one recording. Add a new one with submit_stream."
submit_stream = command_job(
    "submit_stream",
    "Queues recordings, and joins those that are fragments of one broadcast.",
    StreamRequest,
    commands.submit_all,
)
approve_stream = command_job(
    "approve_stream",
    "Approves the songs of a recording that waits for its review, and resumes it.",
    ApproveRequest,
    _approve,
)
defs = dg.Definitions(
    step_assets,
    jobs=[item_job(STREAMS, step_assets, _ABOUT_THE_JOB), submit_stream, approve_stream],
)
