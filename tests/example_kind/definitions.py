"""The haiku's asset, with a partition for each item, and its jobs."""

from functools import partial

import dagster as dg

from pipelines.core.dagster.jobs import command_job
from pipelines.core.dagster.ops import execute, item_job, partitions_of
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from resources.llm.resource import ModelResource
from tests.example_kind import commands, steps
from tests.example_kind.kind import HAIKUS
from tests.example_kind.request import HaikuRequest


@dg.asset(group_name="haikus", partitions_def=partitions_of(HAIKUS), output_required=False)
def haiku(context: dg.AssetExecutionContext, home: HomeResource, model: ModelResource):
    """A haiku about a topic."""
    op = context.op_execution_context
    lease = home.work_on(op, Item(HAIKUS, context.partition_key), lambda lease: lease)
    step = partial(steps.write_poem, lease, partial(model.client, lease.home.settings))
    if execute(op, lease, step, is_last=lambda: True):
        yield dg.Output(None, metadata=dict(lease.describe()[1]))


defs = dg.Definitions(
    assets=[haiku],
    jobs=[
        item_job(HAIKUS, [haiku], "Writes one haiku."),
        command_job("submit_haiku", "Queues a haiku.", HaikuRequest, commands.submit),
    ],
)
