"""The Reviewer's veto."""

from pathlib import Path

import pytest

from pipelines.agent_org.roles.validator import Validator
from pipelines.agent_org.work_graph.records import Manifest, Node
from tests.support.driver import path_of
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
    assert f"git push origin {item['branch']} && gh pr create" in outcome.out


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


@pytest.mark.parametrize("is_allowed", [False, True])
def test_cited_lines_stay_rejected_until_they_go_or_a_person_gives_a_note(
    task, agents, backline, monkeypatch, is_allowed
):
    monkeypatch.setattr("pipelines.agent_org.lifecycle.ROUNDS", 1)
    reworded = write("pages.py", f"{HARD_CODED['content']}# Reworded.\n")
    agents.script("Handover", coder_reply(HARD_CODED), coder_reply(reworded))
    agents.script("Review", review(citing(SPECIAL)), review())
    note = ["--note", "I want that case."] * is_allowed
    item = backline.json("resume", task().item["id"], *note).item
    _, *again = agents.asked("Review")
    assert item["reason"] == (None if is_allowed else "loop_limit")
    assert ["only the test's input" in each for each in again] == [True] * is_allowed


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


def test_a_validation_that_began_without_a_review_is_run_again(task, agents, monkeypatch):
    def as_in_the_first_release(self, graph):
        monkeypatch.setattr(Validator, "plan", plan)
        return Manifest.around([Node(name="guard"), Node(name="benchmark")], retries=0)

    plan = Validator.plan
    monkeypatch.setattr(Validator, "plan", as_in_the_first_release)
    item = task(test=None).item
    assert (item["state"], item["loop_round"], len(agents.asked("Review"))) == ("done", 1, 1)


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
