"""An agent's question for the person, which blocks the task until it is resumed."""

from typing import NoReturn

from pipelines.agent_org import lifecycle
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.roles import briefing
from pipelines.agent_org.tables import work_nodes
from pipelines.agent_org.work_graph.records import WorkGraph
from pipelines.core.errors import Failure
from pipelines.core.run_lease import NotRunnable
from resources.text import clipped, storable

_MAX_CHARACTERS = 2000


def ask_person(ctx: TaskContext, graph: WorkGraph, node: str, role: str, question: str) -> NoReturn:
    """Block the task, and queue the request with which the branch's conversation continues.

    Both are one transaction, so that a kill cannot skip the person.
    """
    message = f"The {role} asks: {clipped(storable(question).strip(), _MAX_CHARACTERS)}"
    with ctx.lease.fenced_row() as (tx, row):
        if row.state == graph.stage:
            lifecycle.block(tx, row.id, row.state, Failure(lifecycle.QUESTION, message))
        elif row.reason == lifecycle.QUESTION:  # A parallel branch has just asked one too.
            lifecycle.save(tx, row.id, message="\n".join(dict.fromkeys([row.message, message])))
        if row.state == graph.stage or row.reason == lifecycle.QUESTION:
            gaps = [*(WorkGraph.load(tx, graph.id).branches[node].gaps or ())]
            its_row = work_nodes.update().filter_by(graph_id=graph.id, name=node)
            tx.execute(its_row, {"gaps": [*gaps, briefing.prompt("answered")]})
    raise NotRunnable(message)
