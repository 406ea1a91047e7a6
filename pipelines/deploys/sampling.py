"""Computes a deployment's signals from the event history, and stores samples of them."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from pipelines.deploys.records import Deployment
from pipelines.deploys.signals import BASELINE_SIZE, Signals, Tally
from pipelines.deploys.tables import deploy_samples
from resources import clock
from resources.store.tables import events

Source = Literal["sensor", "supervisor"]

_e = events.c
_IS_ERROR = _e.reason.in_(("internal_error", "worker_crashed"))
# State names are public and fixed, so other pipelines' history can be read by them.
_STEP_ENDS = (
    ("analysis_task", "succeeded"),
    ("analysis_task", "failed"),
    ("stream_step", "succeeded"),
    ("stream_step", "failed_manual"),
    ("work_graph", "done"),
    ("work_graph", "failed"),
    ("work_graph", "blocked"),
)
_IS_WORK = sa.tuple_(_e.machine, _e.to_state).in_(_STEP_ENDS) | (_e.reason == "worker_crashed")
_IS_APPROVAL = sa.and_(_e.machine == "org_task", _e.to_state == "done")
_IS_REJECTION = sa.and_(_e.machine == "root_cause_trace", _e.from_state == "test_failed")
_IS_VERDICT = _IS_APPROVAL | _IS_REJECTION
_ENDS_A_TASK = _IS_APPROVAL | sa.and_(_e.machine == "org_task", _e.reason == "loop_limit")


def baseline(tx: sa.Connection, before: datetime) -> Tally:
    """Count the last verdicts and steps before a cutover."""

    def latest(which: sa.ColumnElement[bool], mark: sa.ColumnElement[bool]) -> list[bool]:
        found = sa.select(mark).where(which, _e.at < before).order_by(_e.id.desc())
        return [bool(each) for each in tx.scalars(found.limit(BASELINE_SIZE))]

    work, verdicts = latest(_IS_WORK, _IS_ERROR), latest(_IS_VERDICT, _IS_APPROVAL)
    return Tally(work=len(work), errors=sum(work), verdicts=len(verdicts), approved=sum(verdicts))


def read_signals(tx: sa.Connection, deployment: Deployment) -> Signals:
    counted = {
        "work": _IS_WORK,
        "errors": _IS_WORK & _IS_ERROR,
        "verdicts": _IS_VERDICT,
        "approved": _IS_APPROVAL,
        "tasks": _ENDS_A_TASK,
    }
    went_live = _e.item_id == deployment.id, _e.to_state == "live"
    cutover = sa.select(sa.func.max(_e.id)).where(*went_live)
    counts = (sa.func.count().filter(which).label(name) for name, which in counted.items())
    window = tx.execute(sa.select(*counts).where(_e.id > tx.scalar(cutover))).one()
    return Signals(
        exits=deployment.exits,
        failed_probes=deployment.failed_probes,
        window=Tally(**window._asdict()),
        baseline=deployment.baseline or Tally(),
    )


def save_sample(tx: sa.Connection, deployment_id: str, source: Source, signals: Signals) -> None:
    sample = {"source": source, "at": clock.now(), "signals": signals.model_dump()}
    tx.execute(deploy_samples.insert(), {"deployment_id": deployment_id, **sample})


def seconds_since_last(tx: sa.Connection, deployment_id: str, source: Source) -> float:
    times = sa.select(deploy_samples.c.at).filter_by(deployment_id=deployment_id, source=source)
    at = tx.scalar(times.order_by(deploy_samples.c.id.desc()).limit(1))
    return (clock.now() - at).total_seconds() if at else float("inf")
