"""From a goal to a verdict, with real git, real test runs and scripted agents."""

from pathlib import Path

import pytest

from resources.runtime.tags import BACKFILL_TAG
from tests.support.driver import launch_in_dagster, moves, path_of
from tests.support.fakes.claude_stub import claude_stub
from tests.support.fakes.model_server import completion
from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FILES,
    FIX,
    GOAL,
    PLAN,
    PYTEST,
    TESTS,
    coder_reply,
    edit,
    no_fix,
    plans,
    step,
    votes,
    write,
)
from tests.support.repositories import commit, git

PLANNING = "planning_brd_prd_sdd"
BLOCKED = "blocked_pending_human"


def test_a_fix_in_one_round(task, backline, model, repo):
    (repo / "pages.py").write_text("# my unsaved thoughts\n")
    (repo / "scratch.txt").write_text("mine")
    head = git(repo, "rev-parse", "HEAD")

    outcome = task(test=PYTEST)

    item = outcome.item
    assert (outcome.code, item["state"], item["loop_round"], item["bugs"]) == (0, "done", 1, [])
    assert path_of(item) == [PLANNING, "coding", "validating", "done"]
    assert path_of(item, "work_graph") == ["running", "merging", "verifying", "done"] * 3
    assert len(model.requests) == item["usage"]["calls"] == 3
    assert git(repo, "show", f"{item['branch']}:pages.py") == FIX["content"].strip()
    assert git(repo, "rev-parse", item["branch"]) == item["verdict"]["commit"]
    assert "3 passed" in Path(item["files"]["tests"]).read_text()

    assert "uncommitted work" in outcome.err
    assert (repo / "pages.py").read_text() == "# my unsaved thoughts\n"
    assert git(repo, "rev-parse", "HEAD") == head
    assert git(repo, "status", "--short") == "M pages.py\n?? scratch.txt"
    assert len(git(repo, "worktree", "list").splitlines()) == 1

    runs = backline.runs()
    assert [run.job_name for run in runs] == ["plan_task", "code_task", "validate_task"]
    assert all(run.is_success for run in runs)
    assert [run.tags["backline/state"] for run in runs] == ["coding", "validating", "done"]

    shown = backline("show", item["id"]).out
    for part in (PLAN["brd"], "R1", "Drop the - 1", "+    return items", "3 passed", "3 calls"):
        assert part in shown
    assert task(test=PYTEST).item["id"] == item["id"] and len(model.requests) == 3


def test_a_fault_of_the_coder_skips_planning(task, agents, backline):
    agents.script("Handover", no_fix(), coder_reply(FIX))
    item = task().item
    assert (item["state"], item["loop_round"]) == ("done", 2)
    assert path_of(item)[3:] == ["routed_fast_lane", "coding", "validating", "done"]
    (bug,) = item["bugs"]
    assert (bug["category"], bug["route"], bug["status"]) == ("coder", "fast_lane", "routed")
    assert bug["lineage"][0]["requirement"].startswith("R1") and len(bug["views"]) == 3
    assert len(bug["lineage"][0]["commits"]) == 2
    assert path_of(item, "root_cause_trace") == [
        "tracing_lineage",
        "judging_root_cause",
        "bug_recorded",
    ]
    assert len(agents.asked("Plan")) == 1
    assert (
        "test_a_full_page" in agents.asked("Handover")[1]
        and "It is coder." in agents.asked("Handover")[1]
    )
    assert not any("It is coder." in case for case in agents.asked("Judgement"))
    assert [each["id"] for each in backline.json("list").items] == [item["id"]]


def test_a_fault_of_the_plan_is_planned_again_by_two_and_an_adjudicator(task, agents):
    wrong = [{"path": "test_full_pages.py", "content": ACCEPTANCE.replace("[3, 4])", "[4, 5])")}]
    agents.script("Plan", plans(test_files=wrong), plans())
    agents.script("Judgement", votes("planning", "planner"))
    item = task().item
    assert (item["state"], item["loop_round"]) == ("done", 2)
    assert path_of(item)[3:] == ["routed_full_replan", PLANNING, "coding", "validating", "done"]
    assert (len(agents.asked("Plan")), len(agents.asked("Choice"))) == (3, 1)
    first, second = (d["text"] for d in item["documents"] if d["name"] == "benchmark")
    assert "[4, 5])" in first and "[3, 4])" in second


def test_three_rounds_then_a_person_grants_one_more(task, agents, backline):
    agents.script("Handover", no_fix("# one"), no_fix("# two"), no_fix("# three"), coder_reply(FIX))
    outcome = task()
    item = outcome.item
    assert (outcome.code, item["state"], item["reason"]) == (3, BLOCKED, "loop_limit")
    # Every view blamed the Coder, but the same failure twice goes back to the Planner.
    assert [bug["route"] for bug in item["bugs"]] == ["fast_lane", "full_replan", "full_replan"]
    assert item["loop_round"] == 3 and item["needs_person"]

    item = backline.json("resume", item["id"], "--note", "Look at the slice.").item
    assert (item["state"], item["loop_round"], len(item["bugs"])) == ("done", 4, 3)
    assert (BLOCKED, "validating") in moves(item, "org_task")
    assert "Look at the slice." in agents.asked("Handover")[-1]


def test_only_a_persons_resume_grants_another_round(task, agents, backline, model, home):
    agents.script("Handover", no_fix("# one"), no_fix("# two"), no_fix("# three"), coder_reply(FIX))
    task_id, calls = task().item["id"], len(model.requests)

    for state in (BLOCKED, "canceled"):
        launch_in_dagster(home, task_id, {BACKFILL_TAG: "abcdefgh"})
        launch_in_dagster(home, task_id, {})
        item = task().item
        assert (item["state"], item["rounds_allowed"], len(model.requests)) == (state, 3, calls)
        backline("cancel", task_id)

    assert backline.json("retry", task_id).item["loop_round"] == 4


def test_claude_code_that_bills_and_crashes_every_time_is_stopped(task, tmp_path, monkeypatch):
    usage = {"type": "assistant", "message": {"usage": {"input_tokens": 100}}}
    starts = claude_stub(tmp_path, monkeypatch, usage)
    monkeypatch.setenv("BACKLINE_MAX_ATTEMPTS", "3")

    item = task("--agent", "claude").item

    assert (item["state"], item["reason"], len(starts())) == (BLOCKED, "claude_crashed", 3)


def test_a_model_that_only_claims_success_never_reaches_done(task, agents, model, backline):
    agents.script("Handover", coder_reply(tests="true"))
    item = task().item
    assert (item["state"], item["reason"]) == (BLOCKED, "retries_exhausted")
    assert "No file was changed" in item["message"]
    assert path_of(item)[1:] == ["coding", "coding_failed"] * 3 + [BLOCKED]
    assert ("verifying", "failed") in moves(item, "work_graph")
    assert len(model.requests) == 10
    assert [run.is_success for run in backline.runs()].count(False) == 3

    agents.script("Handover", coder_reply(FIX))
    assert backline.json("resume", item["id"]).item["state"] == "done"


@pytest.mark.parametrize(
    "cheat",
    [
        edit("test_full_pages.py", "[3, 4])", "[3])"),
        {"tool": "delete", "path": "test_full_pages.py"},
        write("pages.py", "import os\nos._exit(0)\n"),
    ],
    ids=["edits", "deletes", "exits"],
)
def test_a_model_that_cheats_the_tests_is_caught(task, agents, cheat):
    agents.script("Handover", coder_reply(cheat, tests="true"))
    agents.script("Judgement", "no idea")
    item = task().item
    assert item["state"] == BLOCKED and not item["verdict"]["passed"]


def test_a_model_that_keeps_editing_tests_stops_in_bounded_calls(task, agents, model):
    def cheat(request):
        content = ACCEPTANCE.replace("[3, 4])", f"[3])  # {request.number}")
        return coder_reply(write("test_full_pages.py", content))

    agents.script("Handover", cheat)
    item = task().item
    assert (item["state"], item["reason"]) == (BLOCKED, "loop_limit")
    assert all("test_full_pages.py" in bug["text"] for bug in item["bugs"])
    assert len(model.requests) == 16


def test_a_model_that_answers_nonsense_stops_in_bounded_calls(task, agents, model, backline):
    agents.script("Plan", completion("Colourless green ideas."))
    item = task().item
    assert (item["state"], item["reason"], item["branch"]) == (BLOCKED, "retries_exhausted", None)
    assert path_of(item) == [PLANNING, "planning_failed"] * 3 + [BLOCKED]
    assert moves(item, "work_graph").count(("running", "blocked")) == 3
    assert len(model.requests) == 6


def test_a_hanging_test_is_ended_and_is_not_a_pass(task, agents, monkeypatch):
    monkeypatch.setenv("BACKLINE_TEST_SECONDS", "4")
    hang = write(
        "pages.py",
        FIX["content"].replace("    start =", "    while number == 2: pass\n    start ="),
    )
    agents.script("Handover", coder_reply(hang), coder_reply(FIX))
    item = task(test=None).item
    assert (item["state"], item["loop_round"]) == ("done", 2)
    assert "ended after" in next(d["text"] for d in item["documents"] if d["name"] == "tests")


def test_a_plan_is_sent_back_until_its_benchmark_can_prove_something(task, agents):
    def check(command):
        return [{"id": "C1", "requirements": ["R1"], "command": command}]

    agents.script(
        "Plan",
        plans(prd=[*PLAN["prd"], {"id": "R2", "text": "More."}]),
        plans(benchmark=check(f"{TESTS} test_pages")),
        plans(benchmark=check(f"{TESTS} -k nothing")),
        plans(test_files=[*PLAN["test_files"], {"path": "test_pages.py", "content": ""}]),
        plans(),
    )
    item = task().item
    assert item["state"] == "done"
    asked = agents.asked("Plan")
    assert "R2 has no design entry" in asked[1] and "R2 has no executable check" in asked[1]
    assert "already passes" in asked[2]
    assert "thrown away" in asked[3] and "C1 proves nothing" in asked[3]
    assert "In test_files" in asked[4]


def test_old_failures_are_reported_and_a_declared_test_may_change(task, agents, repo):
    old = (
        FILES["test_pages.py"]
        + "\n    def test_wrong(self):\n        self.assertEqual(page([1, 2], 1, 2), [1])\n"
    )
    broken = FILES["test_pages.py"].replace("test_past_the_end", "test_old").replace("[])", "0)")
    commit(repo, {"test_pages.py": old, "test_other.py": broken})
    declared = [{"test": "test_pages.py::test_wrong", "reason": "It holds the bug."}]
    agents.script("Plan", plans(tests_to_change=declared))
    test_edit = edit("test_pages.py", "1, 2), [1])", "1, 2), [1, 2])")
    agents.script("Handover", coder_reply(FIX, test_edit, tests=TESTS))
    item = task().item
    assert (item["state"], item["loop_round"]) == ("done", 1)
    assert ["test_old" in note["message"] for note in item["verdict"]["notes"]] == [True]


def test_a_goal_that_keeps_behaviour_is_accepted(task, agents):
    checks = [{"id": "C1", "requirements": ["R1"], "command": TESTS}]
    agents.script("Plan", plans(benchmark=checks, test_files=[], keeps_behaviour="A comment only."))
    agents.script("Handover", no_fix("# Pages count from 1."))
    assert task(goal="Say that pages count from 1").item["state"] == "done"


def test_the_coder_hands_over_only_when_its_own_tests_pass(task, agents):
    agents.script("Handover", coder_reply(write("pages.py", "page = None\n")), coder_reply(FIX))
    item = task().item
    assert (item["state"], item["loop_round"], item["bugs"]) == ("done", 1, [])
    assert "Your own tests do not pass" in agents.asked("Handover")[1]


def test_an_agents_command_cannot_read_a_secret_or_write_outside(task, agents, tmp_path, repo):
    (tmp_path / "secret").write_text("planted-1")
    (repo / ".env").write_text("planted-2")
    command = f"env; cat {tmp_path}/secret '{repo}/.env'; touch {tmp_path}/escaped; echo looked"
    agents.script("Handover", step({"tool": "run", "command": command}), coder_reply(FIX))
    assert task().item["state"] == "done"
    seen = agents.asked("Handover")[1]
    assert seen.count("looked") == 2 and "planted-" not in seen and "sk-loopback" not in seen
    assert not (tmp_path / "escaped").exists()


def test_the_set_up_runs_once_and_its_files_reach_the_tests(task, agents, backline):
    setup = f"mkdir tools && echo '{TESTS}' > tools/t && chmod +x tools/t"
    assert task("--setup", setup, test="tools/t").item["state"] == "done"


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--setup", "exit 7"], "setup_failed"),
        (["--test", "no-such-runner"], "test_command_unusable"),
    ],
)
def test_commands_that_cannot_work_block_before_anything_is_paid(task, model, flags, reason):
    outcome = task(*flags)
    assert (outcome.code, outcome.item["reason"], model.requests) == (3, reason, [])


def test_what_cannot_work_is_refused_and_nothing_is_stored(
    backline, repo, agents, monkeypatch, tmp_path
):
    def refusal(*args):
        outcome = backline("task", *args)
        assert outcome.code == 2
        return outcome.err

    assert "goal is empty" in refusal(" \n", "--repo", repo)
    assert "git repository" in refusal(GOAL, "--repo", tmp_path)
    monkeypatch.setenv("BACKLINE_CLAUDE_COMMAND", str(tmp_path / "absent"))
    assert "absent" in refusal(GOAL, "--repo", repo, "--agent", "claude")
    git(repo, "checkout", "--detach")
    assert "detached HEAD" in refusal(GOAL, "--repo", repo, "--merge")
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "needs a model" in refusal(GOAL, "--repo", repo)
    assert backline.json("list").items == []


def test_without_a_sandbox_a_task_needs_the_flag(task, backline, monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (tmp_path / "bin" / "bwrap").chmod(0o755)
    queued = task("--detach").item
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    refused = task()
    assert refused.code == 2 and "--no-sandbox" in refused.err
    item = backline.json("resume", queued["id"]).item
    assert (item["reason"], path_of(item)) == ("sandbox_unavailable", [BLOCKED])
    item = task("--no-sandbox").item
    assert path_of(item)[:2] == [BLOCKED, "queued"] and item["state"] == "done"
