"""Where an item's steps stand, and exactly what a person should do about it."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from pipelines.core.views import Status
from resources.frozen import Frozen

_FAILED = (
    "failed",
    "failed_manual",
    "failed_retryable",
    "retry_wait",
    "blocked",
    "health_check_failed",
)
_STEP_MACHINES = ("analysis_task", "stream_step", "work_graph")
_CHECKS = {"health_check_failed": "the trial", "anomaly_detected": "the window"}
_AT_WORK = ("running", "merging", "verifying", "reflecting")


@dataclass(frozen=True)
class Steps:
    running: list[str]
    last_failed: str | None
    retries: int


class Advice(Frozen):
    """`family` gives each kind of trouble its own look. `link` leads to where it is mended."""

    family: str
    heading: str
    todo: str
    button: str = "Resume"
    link: tuple[str, str] | None = None


_MEND = "Mend the cause, then go on. What was finished is kept."
# The page has buttons for what a message tells a person at a terminal to type.
_COMMAND = re.compile(
    r"(?<=[.:)])\s(Then run |Then |Read them with `[^`]*`, then |Raise \w+, then |"
    r"Give the task again with another --test, or )?"
    r"`backline (resume|retry) [^`]*`[^.`]*\."
)


@cache
def by_reason() -> Mapping[str, Advice]:
    tables = tomllib.loads(files("backline.console").joinpath("advice.toml").read_text("utf-8"))
    return {reason: Advice(**table) for reason, table in tables.items()}


def for_item(status: Status) -> Advice | None:
    if not (status.item.kind.runs or status.is_active):
        return None
    if known := by_reason().get(status.reason or ""):
        return known
    if not status.needs_person:
        return None
    heading = (status.reason or status.state).replace("_", " ").capitalize()
    button = "Resume" if status.is_active else "Retry"
    return Advice(family="machine", heading=heading, todo=_MEND, button=button)


def without_commands(message: str | None) -> str:
    return _COMMAND.sub("", message or "")


def steps_of(item: Mapping[str, Any]) -> Steps:
    """Read off the history, which every kind of item has."""
    graphs = {
        str(each["number"]): f"{each['stage']}, round {each['loop_round']}"
        for each in item.get("graphs", ())
    }
    now: dict[str, str] = {}
    last_failed, retries = None, 0
    for move in item["history"]:
        last_failed = _failed_check(move) or last_failed
        if move["machine"] not in _STEP_MACHINES:
            retries += (
                move["from"] in ("planning_failed", "coding_failed")
                and move["to"] != "blocked_pending_human"
            )
            continue
        key = re.split(r"[/:]", move["subject"])[-1]
        name = graphs.get(key) or (f"line {int(key)}" if key.isdigit() else key)
        now[name] = move["to"]
        retries += move["from"] in _FAILED and move["to"] in ("queued", "running")
        if move["to"] in _FAILED:
            last_failed = f"{name} ({move['reason']})" if move["reason"] else name
    running = [name for name, state in now.items() if state in _AT_WORK]
    return Steps(running, last_failed, retries)


def _failed_check(move: Mapping[str, Any]) -> str | None:
    """A check that finds a fault has not failed as a step, but it is what a person looks for."""
    return "validation" if move["from"] == "test_failed" else _CHECKS.get(move["to"])
