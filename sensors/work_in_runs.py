"""Sensors that only look for work, and leave it to a run, where it can be found later."""

import uuid
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import dagster as dg

from pipelines.core.dagster.resources import HomeResource
from resources import clock
from resources.backoff import backoff
from resources.digest import digest
from resources.frozen import Frozen
from resources.home import Home
from resources.runtime.launcher import run_here
from resources.runtime.run_server import request_dispatch
from resources.runtime.tags import FOUND_TAG, tag_value
from resources.system import disk
from sensors.ticks import every_tick

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 15, 300

# Both return one line for each thing: `find` its name, and `do` what became of it.
Work = Callable[[Home, dg.DagsterInstance], Sequence[str]]


class _Requested(Frozen):
    """The sensor's cursor: the work of its last run, and when to ask for the same again."""

    work: frozenset[str]
    times: int
    again_at: datetime


def sensor_with_job(
    name: str,
    job_name: str,
    description: str,
    *,
    find: Work,
    do: Work,
    runs_here_if_late: bool = False,
) -> dg.SensorDefinition:
    """Define a sensor, and the job that it starts whenever `find` returns something.

    Work that a run has left is requested again after a growing pause. With `runs_here_if_late`,
    the tick then executes the run itself, since the cause may be that runs cannot start.
    """

    @dg.op(name=f"{job_name}_op", description=description)
    def op(context: dg.OpExecutionContext, home: HomeResource) -> dg.Output[None]:
        done = do(home.get(), context.instance)
        for line in done:
            context.log.info(line)
        request_dispatch(home.get())
        return dg.Output(None, metadata={"done": "\n".join(done) or "Nothing was left to do."})

    @dg.job(name=job_name, description=description)
    def job() -> None:
        op()

    def tick(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        if not (found := find(home, context.instance)):
            return dg.SensorResult(skip_reason="There is nothing to do.", cursor="")
        if disk.is_full(home.path):
            return dg.SensorResult(skip_reason=f"The disk that holds {home.path} is full.")
        work, tags = frozenset(map(digest, found)), {FOUND_TAG: tag_value(", ".join(found))}
        last = _Requested.model_validate_json(context.cursor) if context.cursor else None
        left = work & last.work if last else frozenset()
        is_late = bool(last and left and clock.now() >= last.again_at)
        if left == work and not is_late:
            return dg.SensorResult(skip_reason=f"A run was requested for {tags[FOUND_TAG]}.")
        cursor = _next_request(work, last if left else None, is_late).model_dump_json()
        if is_late and runs_here_if_late and context.repository_def:
            resolved, run_id = context.repository_def.get_job(job_name), str(uuid.uuid4())
            run_here(context.instance, resolved, run_id, None, tags)
            note = f"No run did the work in time, so this tick executed the run {run_id} itself."
            return dg.SensorResult(skip_reason=note, cursor=cursor)
        return dg.SensorResult([dg.RunRequest(job_name=job_name, tags=tags)], cursor=cursor)

    tick.__doc__ = description
    return every_tick(name, [job])(tick)


def _next_request(work: frozenset[str], last: _Requested | None, is_late: bool) -> _Requested:
    if last and not is_late:  # New work must not put off the deadline of the old.
        return last.model_copy(update={"work": work})
    times = last.times + 1 if last and work <= last.work else 1
    seconds = backoff(times, _FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS)
    return _Requested(work=work, times=times, again_at=clock.now() + timedelta(seconds=seconds))
