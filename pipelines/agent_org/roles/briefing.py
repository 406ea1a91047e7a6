"""Builds the text of an agent's requests."""

from collections.abc import Iterable, Mapping
from importlib.resources import files

import sqlalchemy as sa

from pipelines.agent_org.evidence.runs import TestRun
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.tables import bugs
from resources.text import clipped


def prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()


def sections(parts: Mapping[str, str | None]) -> str:
    return "\n\n".join(f"## {title}\n{text.strip()}" for title, text in parts.items() if text)


def bullets(lines: Iterable[str] | None) -> str:
    return "\n".join(f"- {line}" for line in lines or ())


def describe_run(run: TestRun, limit: int = 4000) -> str:
    shown = f"\n{fenced(clipped(run.output, limit))}" if limit and run.output.strip() else ""
    return f"`{run.command}`: {run.summary}{shown}"


def plan_text(task: Task) -> str | None:
    return "\n".join(f"##{each}" for each in task.plan.documents().values()) if task.plan else None


def last_failure(tx: sa.Connection, task: Task) -> str | None:
    """Describe what validation found in the previous round, and its agreed root cause."""
    found = Bug.find(tx, bugs.c.item_id == task.id, bugs.c.source == "validator")
    if not found or task.verdict is None:
        return None
    runs = [describe_run(run) for run in task.verdict.runs if run.exit_code != 0]
    return "\n\n".join([found[-1].text, f"Root cause: {found[-1].detail}", *runs[:3]])


def requests(
    task: Task, parts: Mapping[str, str | None], gaps: Iterable[str] | None = None
) -> tuple[str, ...]:
    """Build an agent's requests. A person's notes go in the last, which a resume sends again."""
    first = sections({**parts, "Why the last attempt was thrown away": task.setback})
    *answered, last = (first, *(gaps or ()))
    notes = sections({"Notes from the person who set the goal": bullets(task.notes)})
    return (*answered, f"{last}\n\n{notes}".strip())
