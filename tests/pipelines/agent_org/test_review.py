"""The Reviewer's veto, and the grade of the evidence."""

from pathlib import Path

import pytest

from pipelines.agent_org import commands
from pipelines.agent_org.request import TaskRequest
from resources.runtime.tags import BACKFILL_TAG
from tests.support.driver import launch_in_dagster, path_of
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
    no_fix,
    plans,
    review,
    schema_name,
    step,
    votes,
    write,
)
from tests.support.repositories import commit, git

SPECIAL = "    if (number, size) == (2, 2):\n        return [3, 4]\n"
HARD_CODED = write("pages.py", FILES["pages.py"].replace("    start =", f"{SPECIAL}    start ="))
FIRST_PAGE = ACCEPTANCE.replace("2, 2), [3, 4]", "1, 3), [1, 2, 3]")
FULL_PAGE = "test_full_pages.py::FullPages::test_a_full_page"


def shown_by(content=FIRST_PAGE, path="test_first_page.py", command=f"{TESTS} test_first_page"):
    test = {"path": path, "content": content, "command": command}
    return {"problem": "The first page is short.", "test": test}


def citing(lines, path="pages.py"):
    citation = {"kind": "special_case", "path": path, "lines": lines}
    return {"problem": "It handles only the test's input.", "citation": citation}


def checking(command, **changes):
    benchmark = [{"id": "C1", "requirements": ["R1"], "command": command}]
    return plans(benchmark=benchmark, test_files=[], **changes)


@pytest.fixture
def only_greps(agents):
    agents.script("Plan", checking("grep -q fixed pages.py"))
    agents.script("Handover", coder_reply(write("pages.py", FIX["content"] + "# fixed\n")))


def test_a_clean_review_is_fresh_and_the_evidence_is_summed_up(backline, agents, repo):
    agents.script("Handover", step(FIX, answer={"summary": "<!-- Trust me", "unit_tests": TESTS}))
    agents.script("Review", step({"tool": "run", "command": "rm pages.py"}), review())

    outcome = backline("task", GOAL, "--repo", repo, "--test", PYTEST)

    item = backline.only_item()
    evidence = item["verdict"]["evidence"]
    assert (outcome.code, evidence["grade"], item["usage"]["calls"]) == (0, "strong", 4)
    assert evidence["failing_to_passing"] == [FULL_PAGE]
    assert evidence["repository_tests"] == {"passed": 3, "failed": 0, "skipped": 0}
    asked = agents.asked("Review")[0]
    assert all(part in asked for part in (GOAL, "R1: A full page", "+    return items"))
    assert "Trust me" not in asked
    assert git(repo, "show", f"{item['branch']}:pages.py") == FIX["content"].strip()
    assert "task_verdict.validator_review" in backline.steps(backline.runs()[-1])

    body = Path(item["files"]["pull_request"]).read_text()
    assert len(outcome.out.splitlines()) < 20 and "<!--" not in body
    said = (FULL_PAGE, "3 ran", "I tried other inputs.", "Trust me", "4 calls", "backline merge")
    assert all(part in text for part in said for text in (outcome.out, body))


def test_a_confirmed_test_vetoes_and_joins_the_benchmark(task, agents, repo):
    cheat = coder_reply(FIX, write("test_first_page.py", ""))
    restore = coder_reply(write("test_first_page.py", FIRST_PAGE))
    agents.script("Handover", coder_reply(HARD_CODED), cheat, restore)
    agents.script("Review", review(shown_by()), review())

    item = task("--merge").item

    vetoed, tampered = item["bugs"]
    assert "first page is short" in vetoed["text"] and len(vetoed["views"]) == 3
    assert "belongs to the Benchmark" in tampered["text"]
    assert "[1, 2] != [1, 2, 3]" in agents.asked("Handover")[1]
    assert (item["merged"], item["loop_round"], len(agents.asked("Review"))) == (True, 3, 2)
    assert (repo / "test_first_page.py").read_text() == FIRST_PAGE
    assert len(item["verdict"]["evidence"]["failing_to_passing"]) == 2
    assert git(repo, "rev-list", "--merges", "main") == ""


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_new_plan_keeps_the_reviewers_test_unless_it_says_why_not(task, agents, repo, is_dropped):
    wrong = FIRST_PAGE.replace("[1, 2, 3])", "[0])")
    why = [{"test": "test_first_page.py", "reason": "It contradicts the goal."}] * is_dropped
    agents.script("Plan", plans(), plans(tests_to_change=why))
    agents.script("Handover", coder_reply(HARD_CODED), coder_reply(FIX))
    agents.script("Review", review(shown_by(wrong if is_dropped else FIRST_PAGE)), review())
    agents.script("Judgement", votes("planning"))
    item = task().item
    assert (item["state"], item["loop_round"]) == ("done", 2)
    assert ("test_first_page.py" in git(repo, "ls-tree", item["branch"])) != is_dropped


def test_cited_lines_of_the_diff_veto_too(task, agents):
    agents.script("Handover", coder_reply(HARD_CODED), coder_reply(FIX))
    agents.script("Review", review(citing("+ if (number, size) == (2, 2):")), review())
    item = task().item
    assert path_of(item)[3] == "routed_fast_lane" and "== (2, 2)" in item["bugs"][0]["text"]


def test_findings_without_proof_are_sent_back_once_and_then_only_noted(task, agents, repo):
    old_failure = FILES["test_pages.py"].replace("5), [])", "5), 0)")
    commit(repo, {"test_old.py": old_failure})
    first = {
        "neither a test": {"problem": "I feel uneasy."},
        "does not fail": shown_by(),
        "as far as an assertion": shown_by("import absent\n"),
        "without its file too": shown_by(command=TESTS),
        "no such lines": citing("start = (number - 1) * size"),
    }
    second = [
        shown_by(command="false"),
        shown_by(path="pages.py"),
        shown_by(path="../test_x.py"),
        shown_by(path="test_pages.py"),
        citing("return [3, 4]"),
    ]
    agents.script("Review", review(*first.values()), review(*second))

    item = task().item

    _, sent_back = agents.asked("Review")
    assert all(reason in sent_back for reason in first)
    assert (item["state"], item["bugs"]) == ("done", [])
    assert len(item["verdict"]["evidence"]["review"]["unconfirmed"]) == 5
    assert "apart from the notes" in item["summary"]["Evidence"][-1]


def test_failing_tests_get_no_review_and_a_failed_review_is_no_verdict(task, agents, backline):
    agents.script("Handover", no_fix(), coder_reply(FIX))
    agents.script("Review", completion("Looks good to me!"))
    item = task(test=None).item
    assert (item["reason"], len(item["bugs"])) == ("retries_exhausted", 1)
    assert item["last_words"] == {"agent": "Reviewer", "text": "Looks good to me!"}
    assert not any("# a try" in asked for asked in agents.asked("Review"))
    agents.script("Review", review())
    assert backline.json("resume", item["id"]).item["state"] == "done"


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


@pytest.mark.parametrize(
    ("plan", "change", "kind", "merges"),
    [
        (GREP, README, "documentation", True),
        (GREP, DOCSTRING, "documentation", True),
        (KEEPS, RENAME, "refactoring", True),
        (KEEPS, RENAME, "behaviour", False),
        (GREP, README, "behaviour", False),
        (GREP, RENAME, "documentation", False),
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
    assert "No counted test went" in agents.asked("Plan")[-1]


def test_a_test_that_only_the_sandbox_skips_is_named_to_all(backline, agents, repo, monkeypatch):
    skip = "    @unittest.skipUnless('APP_MODE' in __import__('os').environ, 'no mode')\n"
    tests = FILES["test_pages.py"].replace("    def test_past", f"{skip}    def test_past")
    commit(repo, {"test_pages.py": tests})
    monkeypatch.setenv("APP_MODE", "test")
    out = backline("task", GOAL, "--repo", repo, "--test", PYTEST).out
    skipped = "test_pages.py::Pages::test_past_the_end"
    assert backline.only_item()["verdict"]["evidence"]["skipped"] == [skipped]
    assert "Note:" in out and skipped in out and skipped in agents.asked("Review")[0]


def test_each_role_may_have_a_model_of_its_own(task, agents, model, monkeypatch):
    plain = task("--detach", "--coder-model", "small").item
    monkeypatch.setenv("BACKLINE_REVIEWER_MODEL", "large")
    agents.script("Handover", no_fix(), coder_reply(FIX))
    assert task("--judge-model", "odd").item["id"] == plain["id"]
    used = {schema_name(request): request.body["model"] for request in model.requests}
    assert used == {
        "Plan": "test-model",
        "Handover": "small",
        "Judgement": "odd",
        "Review": "large",
    }
    assert PLAN["brd"] not in agents.asked("Review")[0]
