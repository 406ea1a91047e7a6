"""Everything that Dagster loads."""

import dagster as dg

from pipelines.items.resources import HomeResource
from pipelines.song_analysis.assets import analyse_song, song_analysis
from resources.llm.resource import ModelResource
from resources.runtime.executor import thread_executor


def build_definitions(executor: dg.ExecutorDefinition = thread_executor) -> dg.Definitions:
    """Dagster's stock executors work too, at their own cost per step."""
    return dg.Definitions(
        assets=[song_analysis],
        jobs=[analyse_song],
        resources={"home": HomeResource(), "model": ModelResource()},
        executor=executor,
    )


defs = build_definitions()
