"""The grade of a task's evidence, and what it lets merge."""

from pathlib import Path

import pytest

from pipelines.agent_org import commands
from pipelines.agent_org.evidence.grading import failing_to_passing
from pipelines.agent_org.evidence.runs import Counts, TestRun
from pipelines.agent_org.request import TaskRequest
from resources.runtime.tags import BACKFILL_TAG
from tests.support.driver import launch_in_dagster, path_of
from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FILES,
    FIX,
    GOAL,
    PLAN,
    PYTEST,
    TESTS,
    checking,
    coder_reply,
    counting_test,
    plans,
    review,
    write,
)
from tests.support.repositories import commit

FULL_PAGE = "test_full_pages.py::FullPages::test_a_full_page"
COMMENT = coder_reply(write("pages.py", FILES["pages.py"] + "# fixed\n"))


@pytest.fixture
def only_greps(agents):
    agents.script("Plan", checking("grep -q fixed pages.py"))
    agents.script("Handover", coder_reply(write("pages.py", FIX["content"] + "# fixed\n")))


def test_weak_evidence_is_said_and_only_a_persons_resume_merges_it(
    task, backline, model, home, repo, only_greps
):
    item = task().item
    assert (item["state"], item["verdict"]["evidence"]["grade"]) == ("done", "weak")
    assert "evidence is weak" in item["message"] and "tests passed" not in item["message"]
    assert "Weak" in Path(item["files"]["pull_request"]).read_text()

    outcome = backline.json("merge", item["id"])
    assert (outcome.code, outcome.item["reason"]) == (3, "weak_evidence")
    launch_in_dagster(home, item["id"], {BACKFILL_TAG: "abcdefgh"})
    launch_in_dagster(home, item["id"], {})
    assert task("--merge").item["reason"] == "weak_evidence"
    assert backline("resume", item["id"], "--note", "Add a test").code == 2
    backline("cancel", item["id"])
    assert backline.json("retry", item["id"]).item["reason"] == "weak_evidence"
    assert task().item["state"] == "done"
    assert (repo / "pages.py").read_text() == FILES["pages.py"]

    commit(repo, {"other.txt": "x"})
    backline("merge", item["id"])
    assert backline.json("resume", item["id"]).item["merged"] and len(model.requests) == 3


def test_weak_evidence_lasts_until_a_revision_adds_a_test(task, agents, backline, only_greps):
    task_id = task("--merge").item["id"]
    agents.script("Plan", checking(TESTS, keeps_behaviour="It stays."))
    agents.script("Review", review(kind="refactoring"), review(kind="tests"))
    agents.script("Handover", coder_reply(write("notes.md", "x")))
    assert backline.json("revise", task_id, "Tidy", "--merge").item["reason"] == "weak_evidence"
    agents.script("Handover", coder_reply(write("test_full_pages.py", ACCEPTANCE)))
    item = backline.json("revise", task_id, "Add a test", "--merge").item
    assert item["merged"] and item["verdict"]["evidence"]["failing_to_passing"] == [FULL_PAGE]


README = coder_reply(write("README.md", "Pages count from 1.\n"))
DOCSTRING = coder_reply(write("pages.py", f'"""Pages count from 1."""\n{FILES["pages.py"]}'))
RENAME = coder_reply(write("pages.py", FILES["pages.py"].replace("start", "first")))
GREP = checking("grep -rqE 'count from|first' README.md pages.py")
KEEPS = checking(TESTS, keeps_behaviour="The code is right as it is.")
ONLY_TESTS = checking(
    TESTS,
    keeps_behaviour="Nothing needs to change.",
    sdd=[PLAN["sdd"][0] | {"files": []}],
    test_files=[{"path": "test_more.py", "content": FILES["test_pages.py"]}],
)


@pytest.mark.parametrize(
    ("plan", "change", "kind", "merges"),
    [
        (GREP, README, "documentation", True),
        (GREP, DOCSTRING, "documentation", True),
        (KEEPS, RENAME, "refactoring", True),
        (KEEPS, RENAME, "behaviour", False),
        (GREP, README, "behaviour", False),
        (GREP, RENAME, "documentation", False),
        (ONLY_TESTS, coder_reply(), "refactoring", False),
    ],
)
def test_a_goal_needs_no_new_test_only_if_the_work_and_the_review_both_say_so(
    task, agents, plan, change, kind, merges
):
    agents.script("Plan", plan)
    agents.script("Handover", change)
    agents.script("Review", review(kind=kind))
    item = task("--merge").item
    grade = item["verdict"]["evidence"]["grade"]
    assert (item["merged"], grade) == (merges, "behaviour_kept" if merges else "weak")


def test_a_self_repair_with_weak_evidence_is_replanned_and_waits_for_nobody(
    agents, backline, home, repo
):
    bug = backline.json("bug", "Pages are short", "--engine").item
    agents.script("Plan", KEEPS, plans())
    agents.script("Handover", RENAME, coder_reply(FIX))
    agents.script("Review", review(kind="refactoring"))
    request = TaskRequest(goal=GOAL, repo=repo, test=TESTS, merge=True)
    item = backline.json("resume", commands.submit(home, request, bug_id=bug["id"]).id).item
    assert item["merged"] and path_of(item)[3] == "routed_full_replan"
    assert "blocked_pending_human" not in path_of(item) and agents.asked("Judgement") == []
    assert "No counted test of the bug" in agents.asked("Plan")[-1]


def test_a_test_that_only_the_sandbox_skips_is_named_to_all(backline, agents, repo, monkeypatch):
    skip = "    @unittest.skipUnless('APP_MODE' in __import__('os').environ, 'no mode')\n"
    tests = FILES["test_pages.py"].replace("    def test_past", f"{skip}    def test_past")
    commit(repo, {"test_pages.py": tests})
    monkeypatch.setenv("APP_MODE", "test")
    out = backline("task", GOAL, "--repo", repo, "--test", PYTEST).out
    skipped = "test_pages.py::Pages::test_past_the_end"
    assert backline.only_item()["verdict"]["evidence"]["skipped"] == [skipped]
    assert "Note:" in out and skipped in out and skipped in agents.asked("Review")[0]


def grade_of(item):
    return item["verdict"]["evidence"]["grade"]


@pytest.mark.parametrize(
    ("plan", "fails_if"),
    [(checking(TESTS), "run == 1"), (checking("grep -q fixed pages.py"), "run in (1, 3, 4)")],
    ids=["a service came up", "by chance"],
)
def test_a_test_that_passes_without_the_change_too_is_no_evidence(
    task, agents, repo, tmp_path, plan, fails_if
):
    commit(repo, {"test_net.py": counting_test(tmp_path / "tally", fails_if)})
    agents.script("Plan", plan)
    agents.script("Handover", COMMENT)
    item = task("--merge", "--no-sandbox").item
    assert item["reason"] == "weak_evidence"
    assert item["verdict"]["evidence"]["flaky"] == ["test_net.py::Network::test_sometimes"]


def test_old_tests_in_a_file_that_failed_to_load_are_not_counted(task, agents):
    added = "from pages import FIRST\n\n\ndef test_first():\n    assert FIRST == 1\n"
    files = [{"path": "test_pages.py", "content": added, "append": True}]
    agents.script("Plan", checking(PYTEST, test_files=files))
    agents.script("Handover", coder_reply(write("pages.py", f"{FIX['content']}FIRST = 1\n")))
    evidence = task(test=PYTEST).item["verdict"]["evidence"]
    assert evidence["failing_to_passing"] == ["test_pages.py::test_first"]


def test_tests_that_the_reviewer_finds_beside_the_goal_are_weak(task, agents):
    agents.script("Review", review(untested="Nothing checks a page's size."))
    item = task("--merge").item
    assert item["reason"] == "weak_evidence"
    *_, note, grade = item["summary"]["Evidence"]
    assert "a page's size" in note and "that now pass leave out the goal" in grade
    assert "leave out the goal" in item["message"] and "no counted test" not in item["message"]


def test_the_first_goals_tests_do_not_vouch_for_a_weak_revision(task, agents, backline):
    task_id = task().item["id"]
    agents.script("Plan", checking("grep -q fixed pages.py"), KEEPS)
    agents.script("Handover", coder_reply(write("pages.py", FIX["content"] + "# fixed\n")), README)
    agents.script("Review", review(), review(kind="documentation"))
    assert grade_of(backline.json("revise", task_id, "Refuse page 0").item) == "weak"
    assert grade_of(backline.json("revise", task_id, "Document it").item) == "weak"


def test_a_revision_whose_test_the_planner_wrote_needs_no_code(
    task, agents, backline, repo, only_greps
):
    task_id = task("--merge").item["id"]
    design = [PLAN["sdd"][0] | {"files": ["test_full_pages.py"]}]
    agents.script("Plan", plans(sdd=design, keeps_behaviour="Only a test is added."))
    agents.script("Handover", coder_reply())
    agents.script("Review", review(kind="tests"))
    commit(repo, {"other.txt": "x"})
    item = backline.json("revise", task_id, "Add a test", "--merge").item
    assert (item["merged"], grade_of(item), item["usage"]["calls"]) == (True, "strong", 6)


def test_the_end_of_a_hang_is_evidence():
    hung = TestRun(command="t", exit_code=None)
    ended = TestRun(command="t", exit_code=0, counts=Counts(passed=1))
    assert list(failing_to_passing(hung, ended)) == ["t (it did not finish)"]
