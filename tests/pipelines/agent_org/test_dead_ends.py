"""The ways out of a wrong plan, a flaky test and a broken environment."""

import pytest

from resources.runtime.tags import BACKFILL_TAG
from tests.support.driver import launch_in_dagster, path_of
from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FIX,
    GOAL,
    TESTS,
    coder_reply,
    counting_test,
    no_fix,
    plans,
    step,
    votes,
    write,
)
from tests.support.repositories import commit

WRONG = plans(
    test_files=[{"path": "test_full_pages.py", "content": ACCEPTANCE.replace("[3, 4])", "[4, 5])")}]
)
OBJECTION = "The Benchmark wants [4, 5] on page 2, which the goal contradicts."


def says(*actions, **fields):
    return step(*actions, answer={"summary": "Done.", "unit_tests": TESTS, **fields})


@pytest.mark.parametrize(
    ("reply", "handovers"),
    [(says(FIX, objection=OBJECTION), 2), (says(FIX, summary=OBJECTION), 3)],
    ids=["objects", "stands by its work"],
)
def test_an_objection_leads_to_the_vote_and_a_new_plan(task, agents, reply, handovers):
    agents.script("Plan", WRONG, plans())
    agents.script("Handover", reply)
    agents.script("Judgement", votes("planning"))
    item = task().item
    assert (item["state"], item["loop_round"]) == ("done", 2)
    assert len(agents.asked("Handover")) == handovers and OBJECTION in item["bugs"][0]["text"]
    assert OBJECTION in agents.asked("Judgement")[0] and OBJECTION in agents.asked("Plan")[-1]


def test_an_overruled_objection_to_passing_work_needs_no_change(task, agents):
    agents.script("Handover", says(FIX, objection="I dislike the design."), says())
    item = task().item
    assert (item["state"], item["bugs"][0]["category"]) == ("done", "coder")


@pytest.mark.parametrize("schema", ["Plan", "Handover"])
def test_a_question_waits_for_a_persons_answer_which_every_later_role_sees(
    task, agents, backline, model, home, schema
):
    question = "Do pages count from 0 or from 1?"
    asks = {
        "Plan": (plans(question=question), plans()),
        "Handover": (says(FIX, question=question), says()),
    }
    agents.script(schema, *asks[schema])
    outcome = task()
    task_id, calls = outcome.item["id"], len(model.requests)
    assert (outcome.code, outcome.item["reason"]) == (3, "question")
    assert question in outcome.item["message"]

    launch_in_dagster(home, task_id, {})
    assert task().item["reason"] == "question" and len(model.requests) == calls

    item = backline.json("resume", task_id, "--note", "From one.").item
    assert (item["state"], item["loop_round"], len(model.requests)) == ("done", 1, 4)
    assert "From one." in agents.asked(schema)[1]
    assert f"{question}\nThe answer: From one." in agents.asked("Review")[0]


@pytest.mark.parametrize("flags", [["--replan"], ["--cause", "planning"]])
def test_a_blocked_task_shows_the_last_words_and_can_be_replanned(backline, agents, repo, flags):
    agents.script("Handover", says(summary="I see no way to do this."))
    outcome = backline("task", GOAL, "--repo", repo)
    item = backline.only_item()
    assert item["reason"] == "retries_exhausted"
    assert "no way to do this" in outcome.out and "no way" in backline("show", item["id"]).out

    agents.script("Handover", coder_reply(FIX))
    item = backline.json("resume", item["id"], *flags, "--note", "Drop the minus.").item
    assert (item["state"], item["loop_round"], item["last_words"]) == ("done", 1, None)
    _, again = agents.asked("Plan")
    assert "Drop the minus." in again and "No file was changed" in again


@pytest.mark.parametrize("reason", ["loop_limit", "inconclusive_root_cause"])
def test_a_replan_overrides_a_vote_and_needs_no_round_left(
    task, agents, backline, monkeypatch, reason
):
    monkeypatch.setattr("pipelines.agent_org.lifecycle.ROUNDS", 1)
    agents.script("Handover", no_fix(), coder_reply(FIX))
    agents.script("Judgement", votes("coder") if reason == "loop_limit" else "no idea")
    item = task(test=None).item
    judged = len(agents.asked("Judgement"))
    assert item["reason"] == reason
    item = backline.json("resume", item["id"], "--replan").item
    assert (item["state"], item["loop_round"], len(agents.asked("Plan"))) == ("done", 2, 3)
    assert item["bugs"][0]["status"] == "routed" and len(agents.asked("Judgement")) == judged


def test_each_plan_waits_for_approval_before_any_code(task, agents, backline, home):
    item = task("--review-plan").item
    assert item["reason"] == "plan_review"
    launch_in_dagster(home, item["id"], {BACKFILL_TAG: "abcdefgh"})
    launch_in_dagster(home, item["id"], {})
    assert task().item["reason"] == "plan_review"
    backline("cancel", item["id"])
    asked_again = backline("retry", item["id"])
    assert asked_again.code == 3 and "Drop the - 1" in asked_again.out

    agents.script("Plan", plans(brd="Another."))
    item = backline.json("resume", item["id"], "--replan", "--note", "Say why.").item
    assert (item["reason"], agents.asked("Handover")) == ("plan_review", [])
    item = backline.json("resume", item["id"]).item
    assert (item["state"], item["loop_round"], item["usage"]["calls"]) == ("done", 1, 4)


def test_a_test_that_fails_once_by_chance_is_reported_and_blames_nobody(task, repo, tmp_path):
    commit(repo, {"test_net.py": counting_test(tmp_path / "tally", "run == 2")})
    item = task("--no-sandbox").item
    assert (item["state"], item["bugs"], item["usage"]["calls"]) == ("done", [], 3)
    assert item["verdict"]["evidence"]["flaky"] == ["test_net.py::Network::test_sometimes"]


def test_a_test_that_the_change_made_flaky_is_a_fault(task, agents, repo, tmp_path):
    commit(repo, {"test_net.py": counting_test(tmp_path / "tally", "changed and run % 2 == 0")})
    agents.script("Judgement", "no idea")
    (fault,) = task("--no-sandbox").item["verdict"]["faults"]
    assert fault["code"] == "made_flaky"


def test_a_service_that_goes_down_blocks_and_costs_no_vote_or_round(
    task, agents, backline, repo, tmp_path
):
    down = tmp_path / "down"
    is_down = f"__import__('os').path.exists({str(down)!r})"
    commit(repo, {"test_net.py": counting_test(tmp_path / "tally", is_down)})
    agents.script("Handover", lambda _request: down.touch() or coder_reply(FIX))
    item = task("--no-sandbox").item
    assert (item["reason"], item["bugs"]) == ("environment_fault", [])
    assert "test_sometimes" in item["message"] and task("--no-sandbox").code == 3

    down.unlink()
    item = backline.json("resume", item["id"]).item
    assert (item["state"], item["loop_round"], item["usage"]["calls"]) == ("done", 1, 3)


def test_a_vote_for_the_environment_blames_no_role_or_skill(task, agents, backline, tmp_path):
    tool = tmp_path / "tool"
    needs_tool = f"{ACCEPTANCE}        open({str(tool)!r}).close()\n"
    agents.script("Plan", plans(test_files=[{"path": "test_full_pages.py", "content": needs_tool}]))
    agents.script("Judgement", votes("environment"))
    item = task("--no-sandbox").item
    (bug,) = item["bugs"]
    assert (item["reason"], bug["role"], bug["route"]) == ("environment_fault", None, None)

    tool.touch()
    item = backline.json("resume", item["id"]).item
    assert (item["state"], item["loop_round"]) == ("done", 1)
    assert not any(state.startswith("routed") for state in path_of(item))


def test_an_objection_to_the_environment_has_one_vote(task, agents, backline):
    agents.script("Handover", says(FIX, objection="This machine has no database."))
    agents.script("Judgement", votes("environment"))
    item = backline.json("resume", task().item["id"]).item
    assert (item["state"], len(agents.asked("Judgement"))) == ("done", 3)


def test_a_person_can_blame_the_plan_for_what_the_vote_took_for_the_environment(
    task, agents, backline
):
    agents.script("Plan", WRONG, plans())
    agents.script("Judgement", votes("environment"))
    item = backline.json("resume", task().item["id"], "--replan").item
    assert (item["state"], len(item["bugs"]), item["rounds_allowed"]) == ("done", 1, 4)


def test_a_real_regression_is_still_the_coders(task, agents):
    breaks = write("pages.py", FIX["content"].replace("size]", "size] or None"))
    agents.script("Handover", coder_reply(breaks, tests="true"), coder_reply(FIX))
    item = task().item
    assert item["state"] == "done" and "test_past_the_end fails" in item["bugs"][0]["text"]
