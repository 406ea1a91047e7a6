"""The Dagster assets of songs: one partition for each song, and the vocabulary of them all.

The ops pass no data: the store holds it, and the partition names it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dagster as dg

from pipelines.core import views
from pipelines.core.dagster import metadata
from pipelines.core.dagster.jobs import command_job
from pipelines.core.dagster.ops import (
    AFTER,
    MAYBE,
    execute,
    execute_parallel,
    item_checks,
    item_job,
    partitions_of,
)
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.song_analysis import commands, exports, library, submission
from pipelines.song_analysis.assembly import CHECKS, SongOutcome
from pipelines.song_analysis.exports.text import name_lines
from pipelines.song_analysis.item_requests import CorrectRequest, ExportRequest, RedoRequest
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.states import SongState, SongStepState
from pipelines.song_analysis.steps import SongRun
from resources.llm.resource import ModelResource

ASSET = "song_analysis"
_LINES_IN_METADATA = 300
GROUP = "songs"
songs = partitions_of(SONGS)


@dg.op(out=dg.DynamicOut(dg.Nothing))
def song_analysis_start(
    context: dg.OpExecutionContext, home: HomeResource, model: ModelResource
) -> Iterator[dg.DynamicOutput[None]]:
    """Looks every line up in the dictionaries, and fans out those that are still to do."""
    run, keys = _song_run(context, home, model), []
    if execute_parallel(context, run.lease, lambda: keys.extend(run.start())):
        for key in keys:
            yield dg.DynamicOutput(None, mapping_key=key)


@dg.op(ins=AFTER, out=dg.Out(dg.Nothing))
def line_analysis_generate(
    context: dg.OpExecutionContext, home: HomeResource, model: ModelResource
) -> Iterator[dg.Output[None]]:
    """Translates and explains one distinct line. Its key is the line's number."""
    run = _song_run(context, home, model)
    work = partial(run.analyse_line, context.get_mapping_key() or "")
    try:
        done = execute_parallel(context, run.lease, work)
    except dg.Failure:
        yield dg.Output(None)  # The line shows red, and the rest of the song continues.
        raise
    yield dg.Output(None, metadata=None if done else {"state": SongStepState.RETRY_WAIT.value})


@dg.op(ins=AFTER, out=MAYBE)
def song_analysis_summarize(
    context: dg.OpExecutionContext, home: HomeResource, model: ModelResource
) -> Iterator[dg.Output[None]]:
    """Summarizes the song, and settles on one translation for names and repeated phrases."""
    run = _song_run(context, home, model)
    yield from _optional_step(context, run, run.summarize)


@dg.op(ins=AFTER, out=MAYBE)
def song_analysis_align(
    context: dg.OpExecutionContext, home: HomeResource, model: ModelResource
) -> Iterator[dg.Output[None]]:
    """Times the lines from the song's audio, if that was asked for. It calls no model."""
    run = _song_run(context, home, model)
    yield from _optional_step(context, run, run.align)


def _optional_step(
    context: dg.OpExecutionContext, run: SongRun, step: Callable[[], None]
) -> Iterator[dg.Output[None]]:
    """Run a step that may fail and show red, while the song goes on without it."""
    try:
        if execute(context, run.lease, step, optional=True):
            yield dg.Output(None)
    except dg.Failure:
        if not run.lease.stopping():
            yield dg.Output(None)
        raise


@dg.op(ins=AFTER, out=MAYBE)
def song_analysis_assemble(
    context: dg.OpExecutionContext, home: HomeResource, model: ModelResource
) -> Iterator[dg.Output[None]]:
    """Puts the lines in their sung order and writes the exports."""
    run = _song_run(context, home, model)
    if execute(context, run.lease, run.assemble):
        yield dg.Output(None)


@dg.op(
    ins=AFTER,
    out={"result": MAYBE} | {f"{ASSET}_{check}": dg.Out(is_required=False) for check in CHECKS},
)
def song_analysis_validate(
    context: dg.OpExecutionContext, home: HomeResource, model: ModelResource
) -> Iterator[dg.Output[None] | dg.AssetCheckResult]:
    """Checks the written result against the lyrics, and ends the song."""
    run = _song_run(context, home, model)
    outcomes: list[SongOutcome] = []
    try:
        execute(context, run.lease, partial(run.validate, outcomes.append), is_last=lambda: True)
    except dg.Failure:
        if not outcomes:
            raise
    for outcome in outcomes:
        facts = _metadata(run, outcome)
        if outcome.state is SongState.SUCCEEDED:
            yield dg.Output(None, "result", metadata=facts)
        elif outcome.state is SongState.PARTIAL:
            context.log_event(dg.AssetObservation(ASSET, None, facts, context.partition_key))
        for finding in outcome.findings:
            yield dg.AssetCheckResult(
                check_name=finding.check,
                passed=finding.passed,
                severity=dg.AssetCheckSeverity("ERROR" if finding.is_fatal else "WARN"),
                description=None if finding.passed else f"Fails at {name_lines(finding.lines)}.",
            )
        if outcome.state is not SongState.SUCCEEDED:
            raise dg.Failure(outcome.message)


def _song_run(context: dg.OpExecutionContext, home: HomeResource, model: ModelResource) -> SongRun:
    client_for = partial(model.client, home.get().settings)
    item = Item(SONGS, context.partition_key)
    return home.work_on(context, item, lambda lease: SongRun(lease, client_for))


def _metadata(run: SongRun, outcome: SongOutcome) -> dict[str, Any]:
    song = outcome.song
    with run.lease.home.store.read() as tx:
        spend, status = views.spend(tx, run.lease.item), views.status(tx, run.lease.item)
    shown = song.model_copy(update={"lines": song.lines[:_LINES_IN_METADATA]})
    return {
        **metadata.of_status(run.lease.home, status),
        "language": f"{song.language} → {song.to}",
        "model": song.model or "none: dictionaries only",
        "lines": len(song.lines),
        "failed lines": sum(line.state != SongStepState.SUCCEEDED for line in song.lines),
        "tokens": spend.total_tokens,
        "analysis": dg.MetadataValue.md(exports.render(shown, "md").decode()),
    }


@dg.graph_asset(
    name=ASSET,
    group_name=GROUP,
    partitions_def=songs,
    check_specs=item_checks(SONGS, ASSET, CHECKS),
)
def song_analysis() -> dict[str, Any]:
    """Every line of a song read, translated and explained, with a summary and study exports."""
    lines = song_analysis_start().map(line_analysis_generate)
    aligned = song_analysis_align(song_analysis_summarize(lines.collect()))
    assembled = song_analysis_assemble(aligned)
    return dict(song_analysis_validate(assembled)._asdict())


@dg.asset(
    deps=[song_analysis],
    group_name=GROUP,
    kinds={"pandas"},
    # Not `eager`, which would wait for every song, also for a canceled one.
    automation_condition=(
        dg.AutomationCondition.any_deps_updated().since(dg.AutomationCondition.newly_requested())
        & ~dg.AutomationCondition.in_progress()
    ).with_label("after a song succeeds"),
)
def song_vocabulary(home: HomeResource) -> dg.MaterializeResult[None]:
    """Every word of every song: how often it is sung, and in which songs."""
    vocabulary = library.write_vocabulary(home.get())
    return dg.MaterializeResult(
        metadata={
            "songs": vocabulary.songs,
            "dagster/row_count": len(vocabulary.words),
            "file": dg.MetadataValue.path(vocabulary.path),
            "most frequent": metadata.table(vocabulary.words),
        }
    )


_ABOUT = "Does what is unfinished of one song. Add a new song with submit_song."
submit_song = command_job(
    "submit_song", "Queues a lyric file for analysis.", SongRequest, submission.submit
)
_COMMANDS = [
    command_job("correct_song", "Corrects a line of a song.", CorrectRequest, commands.correct),
    command_job("redo_song", "Asks the model about one line again.", RedoRequest, commands.redo),
    command_job(
        "export_song",
        "Writes a song's files again, with no model call.",
        ExportRequest,
        lambda home, request: commands.export_as_requested(home, request)[0],
    ),
]
defs = dg.Definitions(
    assets=[song_analysis, song_vocabulary],
    jobs=[item_job(SONGS, [song_analysis], _ABOUT), submit_song, *_COMMANDS],
)
