"""The pipelines and state machines of this release. Importing it loads no Dagster."""

from pipelines.song_analysis.pipeline import SONGS
from resources.limits.budgets import GUARDRAIL
from resources.limits.quota import WAIT

PIPELINES = (SONGS,)
MACHINES = (*(machine for each in PIPELINES for machine in each.machines), GUARDRAIL, WAIT)
