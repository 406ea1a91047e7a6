"""Builds the text of an agent's requests."""

from collections.abc import Iterable, Mapping
from importlib.resources import files

import sqlalchemy as sa

from pipelines.agent_org.evidence.runs import TestRun
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.tables import bugs
from resources.git import Repository
from resources.text import clipped, printable, storable

_AGENT_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_AGENT_FILE_CHARACTERS = 24_000
_NESTED_LISTED = 30


def prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()


def sections(parts: Mapping[str, str | None]) -> str:
    return "\n\n".join(f"## {title}\n{text.strip()}" for title, text in parts.items() if text)


def bullets(lines: Iterable[str] | None) -> str:
    return "\n".join(f"- {line}" for line in lines or ())


def conventions(repo: Repository, commit: str) -> str:
    """Return the repository's instructions for agents. Those in subfolders are only listed."""
    paths = [path for path in repo.files(commit) if path.rpartition("/")[2] in _AGENT_FILES]
    parts: dict[str, str | None] = {}
    for path in (path for path in _AGENT_FILES if path in paths):
        text = storable((repo.read(commit, path) or b"").decode("utf-8-sig", errors="replace"))
        # A symlink reads as its target's path.
        if "\n" not in text and (target := repo.read(commit, text.removeprefix("./"))):
            text = storable(target.decode("utf-8-sig", errors="replace"))
        if (shown := fenced(clipped(text, _AGENT_FILE_CHARACTERS))) not in parts.values():
            parts[path] = shown
    nested = [printable(path) for path in paths if path not in _AGENT_FILES]
    parts["Read these before you work in their folders"] = bullets(nested[:_NESTED_LISTED])
    return f"{prompt('conventions')}\n\n{sections(parts)}" if paths else ""


def describe_run(run: TestRun, limit: int = 4000) -> str:
    shown = f"\n{fenced(clipped(run.output, limit))}" if limit and run.output.strip() else ""
    return f"`{run.command}`: {run.summary}{shown}"


def plan_text(task: Task) -> str | None:
    return "\n".join(f"##{each}" for each in task.plan.documents().values()) if task.plan else None


def last_failure(tx: sa.Connection, task: Task) -> str | None:
    """Describe what validation found in the previous round, and its agreed root cause."""
    found = Bug.find(tx, bugs.c.item_id == task.id, bugs.c.source == "validator")
    if not (found and task.verdict and task.verdict.faults):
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
