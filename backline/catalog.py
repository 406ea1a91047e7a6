"""The pipelines, inboxes and state machines of this release. Importing it loads no Dagster."""

from pipelines.items.inbox import Inbox
from pipelines.song_analysis.commands import submit_dropped_file
from pipelines.song_analysis.pipeline import SONGS
from pipelines.upkeep.retention import RETENTION
from resources.limits.budgets import GUARDRAIL
from resources.limits.quota import WAIT

PIPELINES = (SONGS,)
INBOXES = (Inbox("songs", submit_dropped_file),)
MACHINES = (
    *(each for pipeline in PIPELINES for each in pipeline.machines),
    GUARDRAIL,
    WAIT,
    RETENTION,
)
