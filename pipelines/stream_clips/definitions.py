"""The eight steps as Dagster assets, with one partition for each recording."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import dagster as dg

from pipelines.core.dagster.jobs import command_job
from pipelines.core.dagster.ops import execute, item_job, partitions_of
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.run_lease import RunLease
from pipelines.stream_clips import commands
from pipelines.stream_clips.kind import STREAMS
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import RUN_ORDER, StepName
from pipelines.stream_clips.step_record import StepResult, StreamContext, run_stream_step
from resources.clock import clock_time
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
    StepName.PUBLISH: ("The clips and the songs-only video, published.", ("library", "published")),
    StepName.COMMENT: ("The set list with its times, published.", ("set_list",)),
    StepName.COLLECTION_B: ("The songs-only video in its collection.", ("collection_b",)),
    StepName.COLLECTION_A: ("The full stream in its collection.", ("collection_a",)),
}


def _step_asset(name: StepName, after: StepName | None) -> dg.AssetsDefinition:
    @dg.asset(
        name=f"stream_{name}",
        description=_ABOUT[name][0],
        deps=[f"stream_{after}"] if after else None,
        group_name="streams",
        partitions_def=streams,
        output_required=False,
    )
    def step(
        context: dg.AssetExecutionContext, home: HomeResource, model: ModelResource
    ) -> Iterator[dg.Output[None]]:
        op = context.op_execution_context
        lease = home.work_on(op, Item(STREAMS, context.partition_key), lambda lease: lease)
        work = partial(run_stream_step, lease, name, partial(_work, name, model))
        metadata = cache(partial(_metadata, lease, name))
        done = execute(op, lease, work, is_last=lambda: not metadata() or name is RUN_ORDER[-1])
        facts = metadata() if done else None
        if facts is not None:
            yield dg.Output(None, metadata=facts)

    return step


def _work(name: StepName, model: ModelResource, ctx: StreamContext) -> StepResult:
    from pipelines.stream_clips import steps  # It needs the `streams` extra.

    return steps.work(name, partial(model.client, ctx.lease.home.settings), ctx)


def _metadata(lease: RunLease, name: StepName) -> dict[str, Any] | None:
    """Return the asset's metadata, or None if there are no songs and the step is skipped."""
    status, details = lease.describe()
    step = next(step for step in details["steps"] if step["name"] == name)
    if step["reason"] == "no_songs":
        return None
    facts: dict[str, Any] = {"title": status.title, "state": step["state"]}
    facts |= {"length": clock_time(details["duration_ms"]), "note": step["message"]}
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


step_assets = [_step_asset(*pair) for pair in zip(RUN_ORDER, (None, *RUN_ORDER), strict=False)]
_ABOUT_THE_JOB = "Does what is unfinished of one recording. Add a new one with submit_stream."
submit_stream = command_job("submit_stream", "Queues a recording.", StreamRequest, commands.submit)
defs = dg.Definitions(
    step_assets, jobs=[item_job(STREAMS, step_assets, _ABOUT_THE_JOB), submit_stream]
)
