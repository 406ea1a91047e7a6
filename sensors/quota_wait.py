"""The quota sensor: one probe for each account whose time has come, and an end to long waits."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core import commands
from pipelines.core.dagster.dispatching import find_due
from pipelines.core.kind import Kind
from resources.home import Home
from sensors.ticks import Job, every_tick, launch


def quota_wait_sensor(kinds: Sequence[Kind], jobs: Sequence[Job]) -> dg.SensorDefinition:
    @every_tick("quota_wait", jobs)
    def quota_wait(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Tests a used-up quota with one waiting item, and blocks what has waited too long."""
        if blocked := commands.time_out(home, kinds):
            context.log.warning(f"Items that waited too long for a quota: {blocked}.")
        probes = {each.probe_of: each for each in reversed(find_due(home, kinds, probes=True))}
        return launch(list(probes.values()), "No probe is due.")

    return quota_wait
