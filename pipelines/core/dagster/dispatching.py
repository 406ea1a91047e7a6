"""Gives each due item one run: at once after a command, or else at the dispatch sensor's tick."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import dagster as dg
from filelock import FileLock

from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Kind
from pipelines.core.scheduling import Due, due
from resources.home import Home
from resources.runtime.instance import is_turned_off
from resources.runtime.launcher import queue_run
from resources.runtime.tags import DISPATCH_TAG
from resources.system import disk

# For each kind. The rest wait in our store, where they cost Dagster nothing.
_RUNS_QUEUED = 20
# The run keys of the sensor's last tick. The daemon may not have made their runs yet.
_REQUESTED = "backline/requested"


def find_due(home: Home, kinds: Sequence[Kind], *, probes: bool) -> list[Due]:
    """Return the oldest due items of each kind, so that no kind's backlog delays another."""
    found = []
    for kind in kinds:
        with skipping_errors(kind.name), home.store.read() as tx:
            wanted = [each for each in due(tx, kind) if (each.probe_of is not None) == probes]
            found += wanted[:_RUNS_QUEUED]
    return found


def reserve_for_sensor(
    home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]
) -> list[Due]:
    """Return the due items that have no run, and keep `dispatch_now` from giving them one."""
    with _without_runs(home, instance, kinds) as work:
        if work:
            keys = json.dumps([each.run_key for each in work])
            instance.daemon_cursor_storage.set_cursor_values({_REQUESTED: keys})
        return work


def dispatch_now(
    home: Home,
    instance: dg.DagsterInstance,
    kinds: Sequence[Kind],
    job_named: Callable[[str], dg.JobDefinition],
) -> None:
    """Queue a run for each due item that has none, without waiting for a tick."""
    if home.settings.candidate or disk.is_full(home.path) or is_turned_off(instance, "dispatch"):
        return
    with _without_runs(home, instance, kinds) as work:
        stored = instance.daemon_cursor_storage.get_cursor_values({_REQUESTED}) if work else {}
        requested = json.loads(stored.get(_REQUESTED, "[]"))
        for each in work:
            if each.run_key not in requested:
                instance.add_dynamic_partitions(each.item.kind.partitions, [each.item.id])
                queue_run(instance, job_named(each.job_name), each.item.id, each.tags)


@contextmanager
def _without_runs(
    home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]
) -> Iterator[list[Due]]:
    if not (work := find_due(home, kinds, probes=False)):
        yield []
        return
    with FileLock(home.dagster / "dispatch.lock", timeout=30):
        runs = instance.get_runs(dg.RunsFilter(tags={DISPATCH_TAG: [w.run_key for w in work]}))
        used = {run.tags[DISPATCH_TAG] for run in runs}
        yield [each for each in work if each.run_key not in used]
