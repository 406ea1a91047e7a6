"""The pipelines, inboxes and state machines of this release. Importing it loads no Dagster."""

from datetime import timedelta

from pipelines.agent_org.kind import BUGS, TASKS
from pipelines.core.inbox import Inbox
from pipelines.deploys.kind import DEPLOYS
from pipelines.song_analysis import commands as songs
from pipelines.song_analysis.kind import SONGS
from pipelines.stream_clips import commands as streams
from pipelines.stream_clips.kind import STREAMS
from pipelines.upkeep.retention import RETENTION
from resources.limits.budgets import GUARDRAIL
from resources.limits.quota import WAIT

KINDS = (SONGS, STREAMS, TASKS, BUGS, DEPLOYS)
INBOXES = (
    Inbox("songs", songs.submit_dropped_file),
    # A recorder writes nothing while its stream stalls.
    Inbox("streams", streams.submit_dropped_file, timedelta(seconds=20), streams.is_recording),
)
MACHINES = (
    *(each for kind in KINDS for each in kind.machines),
    GUARDRAIL,
    WAIT,
    RETENTION,
)
ITEM_STATES = sorted({state for each in KINDS for state in (*each.active, *each.exit_codes)})
