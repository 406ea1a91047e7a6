"""Tasks that meet odd repositories, lost folders, engine errors and a person's changes."""

import os
import shutil

import dagster as dg
import pytest

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.agent_org import commands, conclusion
from pipelines.agent_org.request import TaskRequest
from pipelines.agent_org.workspace import TaskWorkspace
from pipelines.core.tables import notifications
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import (
    FILES,
    FIX,
    GOAL,
    PLAN,
    TESTS,
    coder_reply,
    edit,
    no_fix,
    plans,
    step,
)
from tests.support.repositories import commit, git


def test_file_names_in_another_encoding_are_planned_around_and_guarded(task, agents, repo):
    commit(repo, {os.fsdecode(b"test_caf\xe9.py"): "def test_it():\n    assert 1 + 1 == 2\n"})
    agents.script("Handover", coder_reply(FIX, {"tool": "run", "command": "rm test_caf*"}))
    agents.script("Judgement", "no idea")
    (bug,) = task().item["bugs"]
    assert bug["source"] == "validator" and "test_caf" in bug["text"]


def test_an_engine_error_outside_a_work_graph_does_not_run_for_ever(task, backline, monkeypatch):
    def broken(_context):
        raise KeyError("broken")

    monkeypatch.setattr(conclusion, "current_bug", broken)
    task_id = task("--detach", test=None).item["id"]
    runs = sum(len(backline.run_what_is_due("dispatch")) for _ in range(8))
    item = backline.show(task_id)
    assert (runs, item["reason"]) == (6, "worker_crashed")
    assert item["bugs"][0]["category"] == "core_engine"


def test_a_plan_that_runs_no_test_or_cannot_be_committed_is_sent_back(task, agents, repo):
    commit(repo, {"tests/data/a.txt": "a", "test_pages.py": None})
    check = [{"id": "C1", "requirements": ["R1"], "command": "true"}]
    agents.script(
        "Plan",
        plans(benchmark=check, test_files=[], keeps_behaviour="Trust me."),
        plans(test_files=[*PLAN["test_files"], {"path": "tests/data", "content": ""}]),
        plans(),
    )
    agents.script("Handover", coder_reply(FIX, tests=TESTS))
    assert task(test=None).item["state"] == "done"
    _, second, third = agents.asked("Plan")
    assert "No check runs a test" in second and "cannot be committed" in third


def test_a_suite_that_an_old_failure_hides_blocks_without_a_vote_or_a_round(task, model):
    test = f"{TESTS} && echo 'lint: line too long' && false && {TESTS}"
    item = task(test=test).item
    assert (item["reason"], item["loop_round"], len(model.requests)) == ("suite_hidden", 1, 2)
    assert task("--merge", test=test).item["reason"] == "suite_hidden" and len(model.requests) == 2


def test_a_suite_that_was_always_too_slow_is_run_again_with_more_time(
    task, backline, model, monkeypatch
):
    real = TaskWorkspace.test

    def out_of_time(bench, command, at):
        run = real(bench, command, at)
        return run.model_copy(update={"exit_code": None}) if command == TESTS else run

    with monkeypatch.context() as slow:
        slow.setattr(TaskWorkspace, "test", out_of_time)
        item = backline.json("resume", task().item["id"]).item  # Past the pre-flight check.
    assert (item["reason"], item["bugs"]) == ("suite_too_slow", [])
    monkeypatch.setenv("BACKLINE_TEST_SECONDS", "4321")
    assert backline.json("resume", item["id"]).item["state"] == "done" and len(model.requests) == 3


def test_a_persons_commits_on_the_branch_are_never_lost(task, agents, backline, repo):
    def meanwhile(_request):
        git(repo, "checkout", backline.only_item()["branch"])
        commit(repo, {"mine.txt": "mine"})
        git(repo, "checkout", "main")
        return coder_reply(FIX)

    agents.script("Handover", meanwhile)
    item = task(test=None).item
    kept = f"{item['branch']}-kept-1"
    assert item["state"] == "done" and kept in item["message"]
    assert git(repo, "show", f"{kept}:mine.txt") == "mine"


def test_folders_lost_in_a_wait_are_made_again_and_the_coder_is_told(task, agents, backline, home):
    fix = edit("pages.py", "size - 1]", "size]")
    agents.script("Handover", step(fix), error(500))
    item = task("--setup", f"echo '{TESTS}' > t", test="sh t").item
    shutil.rmtree(home.path / "work")
    agents.script("Handover", coder_reply(fix))
    item = backline.json("resume", item["id"]).item
    assert (item["state"], item["loop_round"]) == ("done", 1)
    assert "folder was lost" in agents.asked("Handover")[-1]


def test_the_last_round_is_not_extended_by_the_same_goal_but_is_after_a_cancel(
    task, agents, backline, monkeypatch
):
    monkeypatch.setattr("pipelines.agent_org.lifecycle.ROUNDS", 1)
    agents.script("Handover", no_fix(), coder_reply(FIX))
    task(test=None)
    item = task("--merge", test=None).item
    assert (item["reason"], item["loop_round"]) == ("loop_limit", 1)
    backline("cancel", item["id"])
    assert backline.json("retry", item["id"]).item["merged"]


def test_a_blocked_task_is_announced_and_resumes_when_given_again(task, home, monkeypatch):
    monkeypatch.setenv("BACKLINE_WEBHOOK_URL", "http://127.0.0.1:1/")
    monkeypatch.setattr("pipelines.upkeep.webhook.post", lambda settings, body: None)
    with monkeypatch.context() as away:
        away.setattr("pipelines.agent_org.workspace.why_unavailable", lambda: "No sandbox.")
        assert task(test=None).item["reason"] == "sandbox_unavailable"
    with home.store.read() as tx:
        (body,) = (row.body for row in tx.execute(notifications.select()))
    assert (body["reason"], body["needs_person"]) == ("sandbox_unavailable", True)
    assert task(test=None).item["state"] == "done"


def test_a_merge_asked_for_at_the_last_moment_is_made(task, home, repo, monkeypatch):
    real = TaskWorkspace.clean_up

    def asks(bench):
        commands.submit(home, TaskRequest(goal=GOAL, repo=repo, merge=True))
        real(bench)

    monkeypatch.setattr(TaskWorkspace, "clean_up", asks)
    assert task(test=None).item["merged"]
    assert (repo / "pages.py").read_text() != FILES["pages.py"]


def test_a_report_that_comes_after_the_coding_gets_a_task_of_its_own(task, backline):
    task("--detach", test=None)
    for _stage in ("planning", "coding"):
        (task_id,) = backline.run_what_is_due("dispatch")
    bug = backline.json("bug", "Mind page 0").item
    assert bug["fix_tasks"] == []
    item = backline.json("resume", task_id).item
    (fix,) = map(backline.show, backline.show(bug["id"])["fix_tasks"])
    assert (item["state"], fix["base_commit"]) == ("done", item["commit"])


def test_all_three_assets_are_made_in_one_run_of_a_stock_executor(task, backline, home):
    task_id = task("--detach", test=None).item["id"]
    keys = {dg.AssetKey(name) for name in ("task_plan", "task_change", "task_verdict")}
    job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=keys)
    with open_instance(home) as instance:
        instance.add_dynamic_partitions("tasks", [task_id])
        assert job.execute_in_process(instance=instance, partition_key=task_id).success
    assert backline.only_item()["state"] == "done"


@pytest.mark.parametrize(
    ("switch", "said"),
    [(("--orphan", "new"), "has no commits"), (("-b", os.fsdecode(b"caf\xe9")), "UTF-8")],
    ids=["unborn", "latin-1"],
)
def test_a_branch_that_cannot_be_a_base_is_refused(task, repo, switch, said):
    git(repo, "checkout", *switch)
    outcome = task()
    assert outcome.code == 2 and said in outcome.err
