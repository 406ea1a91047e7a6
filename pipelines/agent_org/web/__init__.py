"""Tasks and bugs in the console: the forms, and a task's documents, work graphs and skills."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from urllib.parse import urlencode

import sqlalchemy as sa
from starlette.requests import Request

from pipelines.agent_org import activity, commands, delivery, summary
from pipelines.agent_org.records import Task, TaskSpec
from pipelines.agent_org.request import BugRequest, TaskRequest
from pipelines.agent_org.roles import skills
from pipelines.agent_org.root_cause.bugs import failure_id
from pipelines.agent_org.web import documents, wording
from pipelines.core.kind import Item
from pipelines.core.views import Status
from pipelines.core.web import Fields, ItemPage, SubmitForm, Web, diagram
from pipelines.core.web.messages import refusing_with_labels
from pipelines.core.web.pages import Form, action, home_of, item_of
from resources.errors import Refused
from resources.home import Home
from resources.translation import _

_READERS = {"diff": documents.diff_of, "tests": documents.shortened}
_NODE_TONES = {"done": "good", "failed": "bad", "running": "busy", "pending": "quiet"}
_ENTRIES_SHOWN = 200
_GRAPH_TONES = {"done": "good", "failed": "bad", "blocked": "bad"}


@dataclass(frozen=True)
class Document:
    """One version of a document, and the address of each version, the latest first."""

    version: int
    round: int
    content: object
    is_asked_for: bool
    addresses: Mapping[int, str]


@dataclass(frozen=True)
class Graph:
    fields: Fields
    tone: str
    states: Mapping[str, str]
    drawing: diagram.Drawing | None
    # A validation that finds a fault has still done its work.
    bug_id: str | None

    @property
    def in_words(self) -> str:
        return ", ".join(f"{name}: {_(state)}" for name, state in self.states.items())


@dataclass(frozen=True)
class SkillChange:
    skill: skills.Skill
    lines: list[tuple[str, str]]
    version_in_use: int


class TaskPage(ItemPage):
    failed_states = ("failed", "blocked")
    running_states = ("running", "merging", "verifying", "reflecting")

    def step_name(self, item: Fields, key: str) -> str:
        graphs = (each for each in item["graphs"] if str(each["number"]) == key)
        if (graph := next(graphs, None)) is None:
            return key
        return _("{stage}, round {n}", stage=wording.word(graph["stage"]), n=graph["loop_round"])

    def cancel_effect(self, status: Status) -> str:
        return _(
            "The agents stop, and nothing more is merged. "
            "Their work stays on the task's branch, and a retry continues from there."
        )

    def delete_effect(self, status: Status) -> str:
        return _(
            "Its plan, verdicts, bug reports and history are removed for good. "
            "Its branch, and whatever was merged, stay in your repository."
        )

    def failed_check(self, move: Fields) -> str | None:
        return _("validation") if move["from"] == "test_failed" else None

    def is_item_retry(self, move: Fields) -> bool:
        stage_failed = move["from"] in ("planning_failed", "coding_failed")
        return stage_failed and move["to"] != "blocked_pending_human"

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
        task = Task.load(tx, item["id"])
        return {
            "summary": summary.sections(task),
            "task_request": TaskRequest,
            "given": _as_given(task.request),
            "documents": _documents(item["documents"], request.query_params),
            "graphs": [_graph(each, item) for each in reversed(item["graphs"])],
            "bug_request": BugRequest,
            "is_validated": task.is_validated,
            "activity": activity.latest(tx, item["id"], _ENTRIES_SHOWN),
            "skill_changes": _skill_changes(tx, [bug["id"] for bug in item["bugs"]]),
        }


class BugPage(ItemPage):
    def cancel_effect(self, status: Status) -> str:
        return _("Its cause is not traced further, and no fix is started. A retry continues.")

    def delete_effect(self, status: Status) -> str:
        return _("The report and its trace are removed for good. Tasks and branches stay.")


def _as_given(spec: TaskSpec) -> Fields:
    """Return the values with which the task form would give this task again."""
    return {
        **spec.model_dump(include={"goal", "repo", "agent", "model", "merge", "review_plan"}),
        **spec.model_dump(include={"test", "setup"} - spec.origins.keys()),
        **{f"{role}_model": model for role, model in spec.role_models.items()},
        "base": spec.base_branch,
        "include": "\n".join(spec.include),
        "env": "\n".join(spec.env),
        "no_sandbox": not spec.confined,
    }


def _documents(stored: Sequence[Fields], query: Mapping[str, str]) -> dict[str, Document]:
    """Choose each document's version: the one in the query, as in `?sdd=1`, or the latest."""
    names = dict.fromkeys(each["name"] for each in stored)
    asked = {name: query[name] for name in names if name in query}
    found = {}
    for name in names:
        its = [each for each in reversed(stored) if each["name"] == name]
        shown = next((each for each in its if str(each["version"]) == asked.get(name)), its[0])
        others = {other: version for other, version in asked.items() if other != name}
        versions = [each["version"] for each in its]
        addresses = {version: "?" + urlencode(others | {name: version}) for version in versions}
        addresses[versions[0]] = "?" + urlencode(others)
        content = _READERS.get(name, documents.blocks_of)(shown["text"])
        found[name] = Document(shown["version"], shown["round"], content, name in asked, addresses)
    return found


def _graph(graph: Fields, task: Fields) -> Graph:
    graph_id, is_running = f"{task['id']}/{graph['number']}", task["reason"] is None
    came_from = [move["from"] for move in task["history"] if move["subject"] == graph_id]
    at = came_from[-1] if graph["state"] == "failed" else graph["state"]
    states = _node_states(graph, at, is_running)
    edges = {(need, node["name"]): "" for node in graph["nodes"] for need in node["needs"]}
    looks = {name: _NODE_TONES[state] for name, state in states.items()}
    taken = [edge for edge in edges if states[edge[0]] == "done"]
    return Graph(
        fields=graph,
        tone=_GRAPH_TONES.get(graph["state"], "busy" if is_running else "waiting"),
        states=states,
        drawing=diagram.draw(looks, edges, taken) if looks else None,
        bug_id=next((b["id"] for b in task["bugs"] if b["id"] == failure_id(graph_id)), None),
    )


def _node_states(graph: Fields, at: str, is_running: bool) -> dict[str, str]:
    """Give each node's state. Only branches store one; the rest follow from the graph's."""
    now = "failed" if graph["state"] == "failed" else "running" if is_running else "pending"
    by_kind = {
        "merging": {"merge": now},
        "verifying": {"merge": "done", "verify": now},
        "done": {"merge": "done", "verify": "done"},
    }.get(at, {})
    nodes = graph["nodes"]
    states = {n["name"]: n.get("state") or by_kind.get(n["kind"], "pending") for n in nodes}
    for node in nodes if is_running and graph["state"] == "running" else ():
        if node.get("state") == "pending" and all(states[n] == "done" for n in node["needs"]):
            states[node["name"]] = "running"
    return states


def _skill_changes(tx: sa.Connection, bug_ids: Sequence[str]) -> dict[str | None, SkillChange]:
    found = {}
    for role in skills.ROLES if bug_ids else ():
        in_use = skills.current(tx, role).version
        for older, skill in pairwise(skills.versions(tx, role)):
            if skill.bug_id in bug_ids:
                lines = documents.coloured(skill.diff_from(older))[2:]
                found[skill.bug_id] = SkillChange(skill, lines, in_use)
    return found


def submit(home: Home, request: TaskRequest) -> Item:
    try:
        with refusing_with_labels(TaskRequest):
            return commands.submit(home, request)
    except commands.NoModel:
        raise Refused(_("A task needs a model. Set a provider, or choose Claude Code.")) from None


def report_bug(request: Request, form: Form) -> str:
    task = item_of(request, "task")
    report = form.parse(BugRequest, task=form.text("task") or task.id, text=form.text("text") or "")
    bug = commands.report_bug(home_of(request), report)
    return f"/items/{bug.id}"


def merge(request: Request, _form: Form) -> str:
    return f"/items/{delivery.merge(home_of(request), item_of(request, 'task').id).id}"


def revise(request: Request, form: Form) -> str:
    task, text = item_of(request, "task"), form.text("text") or ""
    delivery.revise(home_of(request), task.id, text, merge=form.flag("merge"))
    return f"/items/{task.id}"


def use_skill(request: Request, form: Form) -> str:
    task, version = item_of(request, "task"), form.number("version")
    role = next((each for each in skills.ROLES if each == form.text("role")), None)
    if role is None or version is None or not version.is_integer():
        raise Refused(f"Name a role ({' or '.join(skills.ROLES)}) and a version of its skill.")
    with home_of(request).store.write() as tx:
        skills.use(tx, role, int(version))
    return f"/items/{task.id}"


WEB = Web(
    pages={"task": TaskPage(), "bug": BugPage()},
    routes=[
        action("/items/{id}/bugs", report_bug),
        action("/items/{id}/skill", use_skill),
        action("/items/{id}/merge", merge),
        action("/items/{id}/revise", revise),
    ],
    forms=[SubmitForm("/tasks", "Set a coding goal", "Start", TaskRequest, submit)],
    template_globals={"task_wording": wording},
)
