"""The three machines of coding tasks."""

from enum import StrEnum

from pipelines.agent_org.tables import bugs, org_tasks, work_graphs
from resources.store.machines import Machine


class TaskState(StrEnum):
    QUEUED = "queued"
    PLANNING = "planning_brd_prd_sdd"
    PLANNING_FAILED = "planning_failed"
    CODING = "coding"
    CODING_FAILED = "coding_failed"
    VALIDATING = "validating"
    FAST_LANE = "routed_fast_lane"
    FULL_REPLAN = "routed_full_replan"
    DONE = "done"
    BLOCKED = "blocked_pending_human"
    CANCELED = "canceled"


class GraphState(StrEnum):
    PLANNING = "planning"
    RUNNING = "running"
    MERGING = "merging"
    VERIFYING = "verifying"
    REFLECTING = "reflecting"
    DONE = "done"
    FAILED = "failed"
    BLOCKED = "blocked"


class TraceState(StrEnum):
    TEST_FAILED = "test_failed"
    REPORTED = "human_reported"
    TRACING = "tracing_lineage"
    TRACING_FAILED = "tracing_failed"
    JUDGING = "judging_root_cause"
    INCONCLUSIVE = "inconclusive_escalate"
    RECORDED = "bug_recorded"
    SKILL_ITERATION = "skill_iteration_triggered"
    SKILL_UPDATE_FAILED = "skill_update_failed"
    CANCELED = "canceled"


# Where a blocked or canceled task goes back to.
STAGES = (TaskState.QUEUED, TaskState.PLANNING, TaskState.CODING, TaskState.VALIDATING)
FAILED_STATE = {
    TaskState.PLANNING: TaskState.PLANNING_FAILED,
    TaskState.CODING: TaskState.CODING_FAILED,
}
# The two routed states are left in the transaction that enters them.
WORKING = (*STAGES, *FAILED_STATE.values())
ACTIVE = (*WORKING, TaskState.BLOCKED)
TRACE_WORKING = (
    TraceState.TEST_FAILED,
    TraceState.REPORTED,
    TraceState.TRACING,
    TraceState.JUDGING,
)
TRACE_ENDED = (TraceState.RECORDED, TraceState.SKILL_ITERATION, TraceState.SKILL_UPDATE_FAILED)

TASK = Machine(
    "org_task",
    org_tasks,
    TaskState.QUEUED,
    {
        (TaskState.QUEUED, TaskState.PLANNING): "there is room for another goal",
        (TaskState.PLANNING, TaskState.CODING): "the plan passes its checks",
        (TaskState.PLANNING, TaskState.PLANNING_FAILED): "the Planner's work graph fails",
        (TaskState.PLANNING_FAILED, TaskState.PLANNING): "a retry is left",
        (TaskState.CODING, TaskState.VALIDATING): "the Coder's own tests pass, or it objects",
        (TaskState.CODING, TaskState.CODING_FAILED): "the Coder's work graph fails",
        (TaskState.CODING_FAILED, TaskState.CODING): "a retry is left",
        (TaskState.VALIDATING, TaskState.DONE): "the tests and the review find no fault",
        (TaskState.VALIDATING, TaskState.FAST_LANE): "the fault is the Coder's",
        (TaskState.VALIDATING, TaskState.FULL_REPLAN): "the fault is the plan's, or came twice",
        (TaskState.FAST_LANE, TaskState.CODING): "the next round begins",
        (TaskState.FULL_REPLAN, TaskState.PLANNING): "the next round begins",
        (TaskState.DONE, TaskState.VALIDATING): "a person asks for the merge",
        (TaskState.DONE, TaskState.PLANNING): "a person asks for a revision",
        **{(stage, TaskState.BLOCKED): "a person is needed" for stage in STAGES},
        **{(failed, TaskState.BLOCKED): "no retry is left" for failed in FAILED_STATE.values()},
        **{(TaskState.BLOCKED, stage): "a person resumes" for stage in STAGES},
        **{(state, TaskState.CANCELED): "a person cancels" for state in ACTIVE},
        **{(TaskState.CANCELED, stage): "a person retries" for stage in STAGES},
    },
)

GRAPH = Machine(
    "work_graph",
    work_graphs,
    GraphState.PLANNING,
    {
        (GraphState.PLANNING, GraphState.RUNNING): "the manifest passes the gate",
        (GraphState.PLANNING, GraphState.FAILED): "there is no manifest that passes",
        (GraphState.RUNNING, GraphState.MERGING): "every required branch is done",
        (GraphState.RUNNING, GraphState.BLOCKED): "every branch failed",
        (GraphState.RUNNING, GraphState.FAILED): "a required branch failed",
        (GraphState.MERGING, GraphState.VERIFYING): "the branches are merged",
        (GraphState.MERGING, GraphState.FAILED): "they cannot be merged",
        (GraphState.VERIFYING, GraphState.DONE): "the result holds",
        (GraphState.VERIFYING, GraphState.REFLECTING): "it has a gap, and a retry is left",
        (GraphState.VERIFYING, GraphState.FAILED): "it has a gap, and none is",
        (GraphState.REFLECTING, GraphState.RUNNING): "the affected branches run again",
    },
    item_column="task_id",
)

TRACE = Machine(
    "root_cause_trace",
    bugs,
    TraceState.TEST_FAILED,
    {
        (TraceState.TEST_FAILED, TraceState.TRACING): "the Validator found a fault",
        (TraceState.REPORTED, TraceState.TRACING): "a person's report is taken up",
        (TraceState.TRACING, TraceState.JUDGING): "the lineage is read",
        (TraceState.TRACING, TraceState.TRACING_FAILED): "it cannot be read",
        (TraceState.TRACING_FAILED, TraceState.TRACING): "the one retry, or a person resumes",
        (TraceState.JUDGING, TraceState.RECORDED): "two views agree, or a person decided",
        (TraceState.JUDGING, TraceState.INCONCLUSIVE): "no two views agree",
        (TraceState.INCONCLUSIVE, TraceState.JUDGING): "a person resumes",
        (TraceState.RECORDED, TraceState.SKILL_ITERATION): "the cause is a skill",
        (
            TraceState.SKILL_ITERATION,
            TraceState.SKILL_UPDATE_FAILED,
        ): "no usable skill in two tries",
        **{(old, TraceState.CANCELED): "a person cancels a report" for old in TRACE_WORKING[1:]},
        (TraceState.CANCELED, TraceState.TRACING): "a person retries",
    },
    item_column="item_id",
)
