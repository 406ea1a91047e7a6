"""The song as a Dagster asset, with one partition for each."""

from typing import Any

import dagster as dg

from pipelines.song_analysis import ops
from pipelines.song_analysis.pipeline import SONGS
from pipelines.song_analysis.validation import CHECKS

GROUP = "songs"
songs = dg.DynamicPartitionsDefinition(name=SONGS.partitions_name)


@dg.graph_asset(
    name=ops.ASSET,
    group_name=GROUP,
    partitions_def=songs,
    check_specs=[
        dg.AssetCheckSpec(check, asset=ops.ASSET, description=description)
        for check, description in CHECKS.items()
    ],
)
def song_analysis() -> dict[str, Any]:
    """Every line of a song read, translated and explained, with a summary and study exports."""
    lines = ops.song_analysis_start().map(ops.line_analysis_generate)
    assembled = ops.song_analysis_assemble(ops.song_analysis_summarize(lines.collect()))
    return dict(ops.song_analysis_validate(assembled)._asdict())


analyse_song = dg.define_asset_job(
    SONGS.job_name,
    selection=[song_analysis],
    description="Does what is unfinished of one song. Add a new song with submit_song.",
)
