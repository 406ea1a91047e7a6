"""Budgets, quotas, kills and cancels: a task resumes, and nothing is paid for twice."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipelines.agent_org import lifecycle, resuming
from pipelines.agent_org.kind import TASKS
from pipelines.agent_org.records import Task
from pipelines.agent_org.states import FAILED_STATE, STAGES, TaskState
from pipelines.core import commands
from pipelines.core.errors import Failure
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.core.run_lease import RunLease
from pipelines.core.scheduling import due
from resources.runtime.control import RunControl
from tests.support.driver import eventually, moves
from tests.support.fakes import messages_api as api
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import (
    FIX,
    GOAL,
    PLAN,
    TESTS,
    coder_reply,
    edit,
    review,
    step,
)
from tests.support.repositories import git

BLOCKED = "blocked_pending_human"
NOTE = edit("pages.py", "def page", "# noted\ndef page")
FIX_EDIT = edit("pages.py", "size - 1]", "size]")


def run_by_sensors(backline):
    while backline.run_what_is_due("dispatch") + backline.run_what_is_due("quota_wait"):
        pass


def test_a_budget_blocks_the_task_and_raising_it_resumes_it(task, backline, agents):
    def spends_the_rest(_request):
        backline("budget", "--tokens", 1)
        return step(NOTE)

    agents.script("Handover", spends_the_rest, coder_reply(FIX_EDIT))
    task("--detach")
    run_by_sensors(backline)
    item = backline.only_item()
    assert (item["state"], item["reason"], item["stage"]) == (BLOCKED, "budget_exceeded", "coding")
    backline("budget", "--clear")
    run_by_sensors(backline)
    item = backline.only_item()
    assert (item["state"], item["usage"]["calls"], item["retry_count"]) == ("done", 4, 0)
    assert (BLOCKED, "coding") in moves(item, "org_task")


def test_a_quota_wait_holds_no_run_and_times_out_into_a_block(task, backline, agents, later):
    agents.script("Handover", error(429, headers={"retry-after": "18000"}))
    outcome = task()
    item = outcome.item
    assert (outcome.code, item["state"], item["reason"]) == (3, "coding", "waiting_for_quota")
    assert item["available_at"] and all(run.is_success for run in backline.runs())
    later(hours=6)
    run_by_sensors(backline)
    later(hours=3)
    run_by_sensors(backline)
    item = backline.only_item()
    assert (item["state"], item["reason"]) == (BLOCKED, "usage_limit_wait_timeout")
    agents.script("Handover", coder_reply(FIX))
    assert backline.json("resume", item["id"]).item["state"] == "done"
    assert len(agents.asked("Plan")) == 1


def test_a_provider_that_stays_down_blocks_and_keeps_the_conversation(task, backline, agents, repo):
    agents.script("Handover", step(NOTE), error(500))
    item = task().item
    assert (item["reason"], len(agents.asked("Handover"))) == ("provider_error", 6)
    agents.script("Handover", coder_reply(FIX_EDIT))
    item = backline.json("resume", item["id"]).item
    assert git(repo, "show", f"{item['branch']}:pages.py").count("# noted") == 1


def test_goals_wait_for_a_slot_and_a_blocked_one_frees_its_slot(
    task, backline, agents, monkeypatch
):
    monkeypatch.setenv("BACKLINE_MAX_GOALS", "1")
    first = task("--detach", "--setup", "false", goal="One").item["id"]
    second, third = (task("--detach", goal=goal).item["id"] for goal in ("Two", "Three"))
    order = [backline.run_what_is_due("dispatch") for _ in range(5)]
    assert order == [[first], [second], [second], [second], [third]]


def test_a_resumed_task_waits_for_a_slot_by_every_route(task, backline, agents, home, monkeypatch):
    monkeypatch.setenv("BACKLINE_MAX_GOALS", "1")
    first, second = (task("--detach", goal=goal).item["id"] for goal in ("One", "Two"))
    assert backline.run_what_is_due("dispatch") == [first]
    backline("cancel", first)
    assert backline.run_what_is_due("dispatch") == [second]

    backline("retry", first, "--detach")
    for source in (None, Source.BUTTON, Source.BACKFILL):
        run = RunLease(home, Item(TASKS, first), f"run-{source}", RunControl(managed=True), dict)
        run.acquire(source)
        assert run.stopping()
        run.close()
    with home.store.read() as tx:
        assert due(tx, TASKS, [first]) == []  # As a foreground command asks.

    assert [backline.run_what_is_due("dispatch") for _ in range(2)] == [[second], [second]]
    assert [each.partition_key for each in backline.tick("dispatch").run_requests] == [first]


@pytest.mark.parametrize("how", ["kill", "cancel"])
def test_a_task_stopped_in_mid_call_resumes_from_its_checkpoint(backline, agents, repo, model, how):
    def hangs(_request):
        model.released.wait()
        return error(500)

    agents.script("Handover", step(NOTE), hangs, coder_reply(FIX_EDIT))
    worker = backline.start("task", GOAL, "--repo", repo, "--test", TESTS)
    eventually(lambda: len(model.requests) == 3)
    task_id = backline.only_item()["id"]
    worker.kill() if how == "kill" else backline("cancel", task_id)
    assert worker.finish().code == (-9 if how == "kill" else 130)

    item = backline.json("retry", task_id).item
    assert (item["state"], len(model.requests), len(item["graphs"])) == ("done", 5, 3)
    assert git(repo, "show", f"{item['branch']}:pages.py").count("# noted") == 1
    assert all(run.is_finished for run in backline.runs())


def test_claude_code_through_an_opus_limit_a_weekly_wait_and_the_classifier(
    backline, repo, claude, later
):
    claude.api.classifier_blocks = True
    claude.api.script("Plan", api.plan_limit("seven_day_opus"), api.answer(PLAN))
    claude.api.script(
        "Handover",
        api.tool("Read", file_path="$CWD/pages.py"),
        api.tool("Write", file_path="$CWD/pages.py", content=FIX["content"]),
        api.plan_limit("seven_day", 3 * 86400),
        *[api.bash(f"git push remote{number}") for number in range(3)],
        api.hang(),
    )
    item = backline.json("task", GOAL, "--repo", repo, "--test", TESTS, "--agent", "claude").item
    assert (item["state"], item["reason"]) == ("coding", "waiting_for_quota")
    assert claude.starts[1]["model"] == "sonnet"
    later(days=4)
    run_by_sensors(backline)
    assert (backline.only_item()["state"], backline.only_item()["reason"]) == (
        BLOCKED,
        "classifier_blocked",
    )
    claude.api.script("Handover", api.answer(coder_reply()["answer"]))
    claude.api.script("Review", api.answer(review()["answer"]))
    item = backline.json("resume", item["id"], "--note", "Do not push.").item
    assert item["state"] == "done" and item["usage"]["usd"] > 0
    assert "Do not push." in claude.api.requests[-2].text
    assert {start["resume"] for start in claude.starts[3:-1]} == {claude.starts[2]["session-id"]}


def _happen(tx, item, event):
    task, row = Task.load(tx, item.id), commands.lock(tx, item)
    if event == "cancel":
        commands.cancel_in(tx, item)
    elif event == "resume":
        commands.retry_in(tx, item, RetryRequest())
    elif event == "block":
        lifecycle.block(tx, task.id, row.state, Failure("setup_failed", "No."))
    elif task.state in FAILED_STATE.values():
        lifecycle.return_to_stage(tx, task)
    elif task.state not in STAGES:
        pass
    elif event == "fail" and task.state is not TaskState.QUEUED:
        lifecycle.fail_attempt(tx, task, Failure("not_verified", "No."))
    elif task.state is TaskState.VALIDATING:
        lifecycle.route(tx, task, "fast_lane" if event == "go" else "full_replan", "No.")
    else:
        lifecycle.enter(tx, task.id, task.state, STAGES[STAGES.index(task.state) + 1])


def test_any_order_of_events_stays_within_the_state_machine_and_the_limits(task, home):
    item = Item(TASKS, task("--detach").item["id"])
    events = st.sampled_from(["go", "go", "other", "fail", "block", "cancel", "resume", "resume"])

    @settings(
        derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.lists(events, min_size=10, max_size=40))
    def holds(drawn):
        with home.store.write() as tx, tx.begin_nested() as trial:
            for event in drawn:
                before = Task.load(tx, item.id)
                _happen(tx, item, event)
                after = Task.load(tx, item.id)
                assert after.loop_round <= after.rounds_allowed
                assert after.retry_count <= lifecycle.RETRIES or after.state in (
                    TaskState.BLOCKED,
                    TaskState.CANCELED,
                )
                if before.state in (TaskState.BLOCKED, TaskState.CANCELED) and event == "resume":
                    assert after.state == before.stage
            trial.rollback()

    holds()


@pytest.mark.parametrize("reason", resuming.DECISION_REASONS)
def test_a_cancel_does_not_hide_that_a_task_needs_a_decision(task, home, reason):
    item = Item(TASKS, task("--detach").item["id"])
    with home.store.write() as tx:
        lifecycle.block(tx, item.id, TaskState.QUEUED, Failure(reason, "No."))
        commands.cancel_in(tx, item)

        for source in reversed(Source):  # A person comes last.
            commands.retry_in(tx, item, RetryRequest(source))
            expected = "queued" if source is Source.PERSON else "canceled"
            assert Task.load(tx, item.id).state == expected
