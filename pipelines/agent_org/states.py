"""The three machines of coding tasks."""

from enum import StrEnum

from pipelines.agent_org.tables import bugs, org_tasks, work_graphs
from resources.store.machines import Machine


class Org(StrEnum):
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


class Graph(StrEnum):
    PLANNING = "planning"
    RUNNING = "running"
    MERGING = "merging"
    VERIFYING = "verifying"
    REFLECTING = "reflecting"
    DONE = "done"
    FAILED = "failed"
    BLOCKED = "blocked"


class Trace(StrEnum):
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
STAGES = (Org.QUEUED, Org.PLANNING, Org.CODING, Org.VALIDATING)
FAILED_STATE = {Org.PLANNING: Org.PLANNING_FAILED, Org.CODING: Org.CODING_FAILED}
# The two routed states are left in the transaction that enters them.
WORKING = (*STAGES, *FAILED_STATE.values())
TRACE_WORKING = (Trace.TEST_FAILED, Trace.REPORTED, Trace.TRACING, Trace.JUDGING)
TRACE_ENDED = (Trace.RECORDED, Trace.SKILL_ITERATION, Trace.SKILL_UPDATE_FAILED)

ORG = Machine(
    "org_task",
    org_tasks,
    Org.QUEUED,
    {
        (Org.QUEUED, Org.PLANNING): "there is room for another goal",
        (Org.PLANNING, Org.CODING): "the plan passes its checks",
        (Org.PLANNING, Org.PLANNING_FAILED): "the Planner's work graph fails",
        (Org.PLANNING_FAILED, Org.PLANNING): "a retry is left",
        (Org.CODING, Org.VALIDATING): "the Coder's own tests pass",
        (Org.CODING, Org.CODING_FAILED): "the Coder's work graph fails",
        (Org.CODING_FAILED, Org.CODING): "a retry is left",
        (Org.VALIDATING, Org.DONE): "the Benchmark and the user's tests pass",
        (Org.VALIDATING, Org.FAST_LANE): "the fault is the Coder's",
        (Org.VALIDATING, Org.FULL_REPLAN): "the fault is the plan's, or came twice",
        (Org.FAST_LANE, Org.CODING): "the next round begins",
        (Org.FULL_REPLAN, Org.PLANNING): "the next round begins",
        (Org.DONE, Org.VALIDATING): "a person asks for the merge",
        **{(stage, Org.BLOCKED): "a person is needed" for stage in STAGES},
        **{(failed, Org.BLOCKED): "no retry is left" for failed in FAILED_STATE.values()},
        **{(Org.BLOCKED, stage): "a person resumes" for stage in STAGES},
        **{(state, Org.CANCELED): "a person cancels" for state in (*WORKING, Org.BLOCKED)},
        **{(Org.CANCELED, stage): "a person retries" for stage in STAGES},
    },
)

GRAPH = Machine(
    "work_graph",
    work_graphs,
    Graph.PLANNING,
    {
        (Graph.PLANNING, Graph.RUNNING): "the manifest passes the gate",
        (Graph.PLANNING, Graph.FAILED): "there is no manifest that passes",
        (Graph.RUNNING, Graph.MERGING): "every required branch is done",
        (Graph.RUNNING, Graph.BLOCKED): "every branch failed",
        (Graph.RUNNING, Graph.FAILED): "a required branch failed",
        (Graph.MERGING, Graph.VERIFYING): "the branches are merged",
        (Graph.MERGING, Graph.FAILED): "they cannot be merged",
        (Graph.VERIFYING, Graph.DONE): "the result holds",
        (Graph.VERIFYING, Graph.REFLECTING): "it has a gap, and a retry is left",
        (Graph.VERIFYING, Graph.FAILED): "it has a gap, and none is",
        (Graph.REFLECTING, Graph.RUNNING): "the affected branches run again",
    },
    item_column="task_id",
)

TRACE = Machine(
    "root_cause_trace",
    bugs,
    Trace.TEST_FAILED,
    {
        (Trace.TEST_FAILED, Trace.TRACING): "the Validator found a fault",
        (Trace.REPORTED, Trace.TRACING): "a person's report is taken up",
        (Trace.TRACING, Trace.JUDGING): "the lineage is read",
        (Trace.TRACING, Trace.TRACING_FAILED): "it cannot be read",
        (Trace.TRACING_FAILED, Trace.TRACING): "the one retry, or a person resumes",
        (Trace.JUDGING, Trace.RECORDED): "two views agree, or a person decided",
        (Trace.JUDGING, Trace.INCONCLUSIVE): "no two views agree",
        (Trace.INCONCLUSIVE, Trace.JUDGING): "a person resumes",
        (Trace.RECORDED, Trace.SKILL_ITERATION): "the cause is a skill",
        (Trace.SKILL_ITERATION, Trace.SKILL_UPDATE_FAILED): "no usable skill in two tries",
        **{(state, Trace.CANCELED): "a person cancels a report" for state in TRACE_WORKING[1:]},
        (Trace.CANCELED, Trace.TRACING): "a person retries",
    },
    item_column="item_id",
)
