"""The words that the pages of tasks and bugs show for codes, in the reader's language."""

from pipelines.agent_org.states import TaskState, TraceState
from resources.translation import N_, _

CAUSES = {
    "coder": N_("The code"),
    "planning": N_("The plan"),
    "skill_defect": N_("An agent's skill"),
    "environment": N_("The environment"),
}
BUG_STATES = {
    TraceState.TEST_FAILED: N_("to be traced"),
    TraceState.REPORTED: N_("to be traced"),
    TraceState.TRACING: N_("being traced"),
    TraceState.JUDGING: N_("being traced"),
    TraceState.TRACING_FAILED: N_("could not be traced"),
    TraceState.INCONCLUSIVE: N_("the views disagree"),
    TraceState.RECORDED: N_("cause found"),
    TraceState.SKILL_ITERATION: N_("cause found"),
    TraceState.SKILL_UPDATE_FAILED: N_("cause found, skill not revised"),
    TraceState.CANCELED: N_("canceled"),
}
# The states of a work graph and of its nodes. In English they are words as they are.
GRAPH_STATES = (
    *(N_("pending"), N_("planning"), N_("running"), N_("merging"), N_("verifying")),
    *(N_("reflecting"), N_("done"), N_("failed"), N_("blocked")),
)
_WORDS: dict[str, str] = {
    **CAUSES,
    "core_engine": N_("Backline or the deployed service"),
    TaskState.PLANNING: N_("Planning"),
    TaskState.CODING: N_("Coding"),
    TaskState.VALIDATING: N_("Validating"),
    # Who found a bug, and where it goes.
    "validator": N_("the Validator"),
    "human": N_("a person"),
    "engine": N_("the engine"),
    "rollback": N_("a rollback"),
    "fast_lane": N_("fast lane: the Coder fixes it"),
    "full_replan": N_("full replan"),
    # The three views.
    "correctness": N_("Correctness view"),
    "requirements": N_("Requirements view"),
    "skills": N_("Skills view"),
    # Agents, and what they do.
    "Planner": N_("Planner"),
    "Coder": N_("Coder"),
    "Reviewer": N_("Reviewer"),
    "says": N_("says"),
    "reads": N_("reads"),
    "searches": N_("searches"),
    "writes": N_("writes"),
    "deletes": N_("deletes"),
    "runs": N_("runs"),
    "sees": N_("sees"),
    "answers": N_("answers"),
}


def word(code: str) -> str:
    return _(_WORDS[code]) if code in _WORDS else code
