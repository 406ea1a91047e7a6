"""The Dagster assets of songs: one partition for each song, and the vocabulary of them all."""

from typing import Any

import dagster as dg

from pipelines.core.dagster import metadata
from pipelines.core.dagster.jobs import command_job
from pipelines.core.dagster.ops import item_job, partitions_of
from pipelines.core.dagster.resources import HomeResource
from pipelines.song_analysis import commands, ops
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.library import write_vocabulary
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.validation import CHECKS

GROUP = "songs"
songs = partitions_of(SONGS)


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


@dg.asset(deps=[song_analysis], group_name=GROUP, kinds={"pandas"})
def song_vocabulary(home: HomeResource) -> dg.MaterializeResult[None]:
    """Every word of every song: how often it is sung, and in which songs."""
    vocabulary = write_vocabulary(home.get())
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
    "submit_song", "Queues a lyric file for analysis.", SongRequest, commands.submit
)
defs = dg.Definitions(
    assets=[song_analysis, song_vocabulary],
    jobs=[item_job(SONGS, [song_analysis], _ABOUT), submit_song],
)
