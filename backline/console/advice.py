"""Where an item's steps stand, and exactly what a person should do about it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.items.views import Status

_FAILED = (
    "failed",
    "failed_manual",
    "failed_retryable",
    "retry_wait",
    "blocked",
    "health_check_failed",
)
_STEP_MACHINES = ("analysis_task", "stream_step", "work_graph")
_AT_WORK = ("running", "merging", "verifying", "reflecting")


@dataclass(frozen=True)
class Steps:
    running: list[str]
    last_failed: str | None
    retries: int


@dataclass(frozen=True)
class Advice:
    """`family` gives each kind of trouble its own look. `link` leads to where it is mended."""

    family: str
    heading: str
    todo: str
    button: str = "Resume"
    link: tuple[str, str] | None = None


_BUDGETS = ("/budgets", "Open the budgets")
_BY_REASON = {
    "budget_exceeded": Advice("money", "Your budget is used up", "Raise or remove the limit, and it goes on by itself.", link=_BUDGETS),
    "price_unknown": Advice("money", "The model has no price", "Give its price in backline.toml, or remove the money limit.", link=_BUDGETS),
    "platform_quota_exhausted": Advice("credit", "The account has no credit", "Add credit at your provider, then resume."),
    "waiting_for_quota": Advice("time", "Waiting for the provider's quota", "Nothing to do: it tries again by itself.", "Try now"),
    "usage_limit_wait_timeout": Advice("time", "The quota did not come back", "Check the account's plan and limits, then resume."),
    "classifier_blocked": Advice("safety", "Claude Code was denied its actions", "Read what it tried. If that was dangerous, cancel. Otherwise say in a note what it should do instead."),
    "loop_limit": Advice("rounds", "Every round failed validation", "Read the bugs below, and say in a note what the agents keep missing.", "Grant one more round"),
    "retries_exhausted": Advice("retries", "One stage kept failing", "Read why, and help with a note. It then gets three more tries.", "Try again"),
    "inconclusive_root_cause": Advice("vote", "The three views disagree", "Read them below and name the cause, or let them vote again."),
    "merge_conflict": Advice("git", "It is validated, but cannot be merged", "Do this in your repository, then resume. Nothing was merged."),
    "suite_hidden": Advice("tests", "Your tests failed before the task began", "Resume to let the agents mend that, or give the task again with a command that passes."),
    "suite_too_slow": Advice("tests", "Your tests ran out of time", "Raise test_seconds in backline.toml, then resume."),
    "rollback_failed": Advice("machine", "The rollback mechanism failed", "This is not a review of the code. Mend the cause, then resume."),
    "supervisor_down": Advice("machine", "The supervisor has stopped", "Start it, and this goes on by itself.", ""),
    "key_refused": Advice("credit", "The provider refused the key", "Correct the key, then try again.", "Try again"),
    "review": Advice("review", "The songs wait for your review", "Listen to their edges below, correct them, and approve.", ""),
    "stopped": Advice("time", "Stopped where you asked", "Resume to do the remaining steps."),
    "lines_failed": Advice("retries", "Some lines failed", "The others are saved. A retry pays only for these.", "Retry the failed lines"),
    "summary_failed": Advice("retries", "The summary failed", "Every line is saved. A retry pays only for the summary.", "Retry"),
    "worker_lost": Advice("time", "Its worker has stopped", "It is taken over in a moment, and nothing is lost.", "Take over now"),
    "canceled": Advice("time", "Canceled", "What was finished is kept, and a retry does the rest.", "Retry"),
}  # fmt: skip
_MEND = "Mend the cause, then go on. What was finished is kept."
# The page has buttons for what a message tells a person at a terminal to type.
_COMMAND = re.compile(r"(?<=[.:)]) (Then run |Then )?`backline (resume|retry) [^`]*`[^.`]*\.")


def for_item(status: Status) -> Advice | None:
    if status.item.pipeline.kind == "deploy" and not status.is_active:
        return None
    if known := _BY_REASON.get(status.reason or ""):
        return known
    if not status.needs_person:
        return None
    heading = (status.reason or status.state).replace("_", " ").capitalize()
    return Advice("machine", heading, _MEND, "Resume" if status.is_active else "Retry")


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
