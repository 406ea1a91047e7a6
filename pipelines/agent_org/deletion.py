"""Deleting the rows of a task or a reported bug. Branches and revised skills stay."""

import sqlalchemy as sa

from pipelines.agent_org import tables
from pipelines.agent_org.lifecycle import tasks
from pipelines.agent_org.records import CORE_ENGINE, GIVEN_UP, Bug, Task
from pipelines.agent_org.root_cause.bugs import is_an_item, own_report
from pipelines.agent_org.states import TaskState
from pipelines.agent_org.tables import bugs, org_tasks, work_graphs, work_nodes
from resources.errors import Refused
from resources.store.tables import Row
from resources.translation import _


def delete_task(tx: sa.Connection, task: Task) -> list[str]:
    """Delete a task's rows, and return the ids of the reports that cannot be traced without it."""
    about_it = bugs.c.task_id == task.id
    failures = tx.scalars(bugs.delete().where(about_it, ~is_an_item).returning(bugs.c.id)).all()
    _delete_agents_work(tx, task.id, *failures)
    graphs = sa.select(work_graphs.c.id).filter_by(task_id=task.id)
    tx.execute(work_nodes.delete().where(work_nodes.c.graph_id.in_(graphs)))
    for table in (work_graphs, tables.baselines, tables.artifacts):
        tx.execute(table.delete().filter_by(task_id=task.id))
    tx.execute(bugs.update().where(about_it, bugs.c.category == CORE_ENGINE), {"task_id": None})
    if task.bug_id:
        # The reason keeps the `mend` sensor from opening the same task again.
        reason = sa.case((bugs.c.category == CORE_ENGINE, GIVEN_UP), else_=bugs.c.reason)
        message = "The task that was opened to fix it was deleted."
        tx.execute(bugs.update().filter_by(id=task.bug_id).values(reason=reason, message=message))
    return list(tx.scalars(sa.select(bugs.c.id).where(about_it).order_by(bugs.c.created_at)))


def delete_bug(tx: sa.Connection, row: Row) -> None:
    bug: Bug = own_report(tx, row)
    unfinished = sa.select(tasks.id).where(tasks.bug_id == bug.id, tasks.state != TaskState.DONE)
    if bug.category == CORE_ENGINE and (fix := tx.scalar(unfinished)):
        message = _("{task} is to fix {id}. Delete that task first.", task=fix, id=bug.id)
        raise Refused(message)
    tx.execute(org_tasks.update().filter_by(bug_id=bug.id), {"bug_id": None})
    _delete_agents_work(tx, bug.id)


def _delete_agents_work(tx: sa.Connection, item_id: str, *bug_ids: str) -> None:
    journals = tables.agent_journals
    for owner in (item_id, *bug_ids):
        tx.execute(journals.delete().where(journals.c.id.startswith(owner)))
    tx.execute(tables.agent_activity.delete().filter_by(item_id=item_id))
