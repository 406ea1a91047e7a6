"""A task's documents, diffs and test output: every version in the store, and as files."""

from collections.abc import Mapping
from pathlib import Path

import sqlalchemy as sa

from pipelines.agent_org import lifecycle
from pipelines.agent_org.records import Task
from pipelines.agent_org.tables import artifacts, org_tasks
from resources import clock
from resources.store.tables import Row
from resources.system.files import write_atomic
from resources.text import storable

_SUFFIXES = {"diff": "diff", "tests": "txt"}
_MAX_STORED_CHARACTERS = 200_000


def write(tx: sa.Connection, results: Path, task: Task, texts: Mapping[str, str]) -> None:
    """Add a version of each artifact. A file left by a crash is overwritten the next time."""
    files = _files(tx, task)
    for name, text in texts.items():
        last = sa.select(sa.func.max(artifacts.c.version)).filter_by(task_id=task.id, name=name)
        version = (tx.scalar(last) or 0) + 1
        path = results / task.id / f"{name}-{version}.{_SUFFIXES.get(name, 'md')}"
        write_atomic(path, text.encode(errors="replace"))
        files[name] = str(path)
        if len(text) > _MAX_STORED_CHARACTERS:
            text = f"{text[:_MAX_STORED_CHARACTERS]}\n[The rest is in {path}]\n"
        row = {"task_id": task.id, "name": name, "version": version, "at": clock.now()}
        tx.execute(
            artifacts.insert(), row | {"loop_round": task.loop_round, "text": storable(text)}
        )
    lifecycle.save(tx, task.id, files=files)


def write_pull_request(tx: sa.Connection, results: Path, task: Task, text: str) -> None:
    path = results / task.id / "pull-request.md"
    write_atomic(path, text.encode(errors="replace"))
    lifecycle.save(tx, task.id, files=_files(tx, task) | {"pull_request": str(path)})


def remove_pull_request(tx: sa.Connection, task: Task) -> None:
    """Remove `pull-request.md` when the work that it describes is about to change."""
    files = _files(tx, task)
    if path := files.pop("pull_request", None):
        Path(path).unlink(missing_ok=True)
        lifecycle.save(tx, task.id, files=files)


def _files(tx: sa.Connection, task: Task) -> dict[str, str]:
    return dict(tx.scalar(sa.select(org_tasks.c.files).filter_by(id=task.id)) or {})


def versions(tx: sa.Connection, task_id: str) -> list[Row]:
    """Return every version of a task's artifacts, oldest first."""
    query = artifacts.select().filter_by(task_id=task_id)
    return list(tx.execute(query.order_by(artifacts.c.version, artifacts.c.at)))


def latest(tx: sa.Connection, task_id: str) -> dict[str, str]:
    return {row.name: row.text for row in versions(tx, task_id)}
