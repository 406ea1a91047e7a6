"""The three views, people's reports, and skills."""

import pytest

from tests.support.driver import moves, path_of
from tests.support.fakes.model_server import completion, error
from tests.support.fakes.scripted_agents import FIX, coder_reply, no_fix, text_of, votes
from tests.support.repositories import git

TRACE = "root_cause_trace"
LESSON = "- Run the Benchmark before you answer."


def by_view(correctness, requirements, habits):
    views = {
        "view is correctness": correctness,
        "view is the completeness": requirements,
        "view is the roles'": habits,
    }
    return lambda request: next(vote for mark, vote in views.items() if mark in text_of(request))


SPLIT = by_view(votes("coder"), votes("planning", "planner"), completion("nonsense"))


@pytest.fixture
def fails_once(agents):
    agents.script("Handover", no_fix(), coder_reply(FIX))


def test_two_views_are_enough(task, agents, fails_once):
    agents.script("Judgement", by_view(votes("planning"), votes("coder"), votes("coder")))
    assert task().item["bugs"][0]["category"] == "coder"


def test_a_split_vote_shows_all_three_views_and_a_person_decides(
    task, agents, backline, fails_once
):
    agents.script("Judgement", SPLIT)
    item = task().item
    assert (item["state"], item["reason"]) == ("blocked_pending_human", "inconclusive_root_cause")
    assert [view["cause"] for view in item["bugs"][0]["views"]] == ["coder", "planning", None]
    shown = backline("show", item["id"]).out
    assert all(part in shown for part in ("It is coder.", "It is planning.", "Abstained"))
    assert backline("resume", item["id"], "--cause", "gremlins").code == 2
    assert "Give that id" in backline("resume", item["bugs"][0]["id"]).err

    item = backline.json("resume", item["id"], "--note", "Think of the slice.").item
    assert item["reason"] == "inconclusive_root_cause"
    assert "Think of the slice." in agents.asked("Judgement")[-1]

    asked = len(agents.asked("Judgement"))
    item = backline.json("resume", item["id"], "--cause", "coder").item
    (bug,) = item["bugs"]
    assert (item["state"], bug["category"], bug["route"]) == ("done", "coder", "fast_lane")
    assert len(agents.asked("Judgement")) == asked


def test_a_skill_defect_makes_a_version_that_later_work_uses_until_undone(
    task, agents, backline, fails_once
):
    agents.script("Judgement", votes("skill_defect"))
    agents.script("Revision", {"habits": LESSON})
    item = task().item
    (bug,) = item["bugs"]
    assert (bug["state"], bug["skill_version"], bug["route"]) == (
        "skill_iteration_triggered",
        2,
        "fast_lane",
    )
    shipped, revised = backline.json("skills", "coder").items
    assert (revised["bug_id"], revised["in_use"], shipped["in_use"]) == (bug["id"], True, False)
    assert f"+{LESSON}" in backline("skills").out

    task(goal="Another goal")
    assert LESSON in agents.asked("Handover")[-1] and LESSON not in agents.asked("Plan")[-1]
    assert backline("skills", "coder", "--use", 3).code == 2
    backline("skills", "coder", "--use", 1)
    task(goal="A third goal")
    assert LESSON not in agents.asked("Handover")[-1]


def test_a_skill_that_cannot_be_revised_is_kept(task, agents, backline, fails_once):
    agents.script("Judgement", votes("skill_defect", "planner"))
    agents.script("Revision", {"habits": ""})
    item = task().item
    assert (item["state"], path_of(item, TRACE)[-1]) == ("done", "skill_update_failed")
    assert item["bugs"][0]["route"] == "full_replan" and len(agents.asked("Revision")) == 2
    assert len(backline.json("skills", "planner").items) == 1


def test_a_report_is_filled_in_once_and_opens_a_linked_task(task, agents, backline, model):
    assert "no task yet" in backline("bug", "It is slow").err
    first = task().item
    task("--detach", goal="Translate the manual")
    report = ("bug", "Pagination takes page 0; $(true) <b>")

    outcome = backline.json(*report)

    bug = outcome.item
    assert (outcome.code, bug["task_id"], bug["category"], bug["status"]) == (
        0,
        first["id"],
        "coder",
        "routed",
    )
    assert (
        moves(bug, TRACE)[0] == ("human_reported", "tracing_lineage") and bug["usage"]["calls"] == 3
    )
    (fix,) = map(backline.show, bug["fix_tasks"])
    assert (fix["state"], fix["bug_id"], fix["base_commit"]) == (
        "queued",
        bug["id"],
        first["commit"],
    )
    assert report[1] in fix["goal"] and not fix["merge"]
    assert backline.json(*report, "--task", first["id"]).item["fix_tasks"] == [fix["id"]]
    assert len(backline.show(first["id"])["bugs"]) == 1 and len(agents.asked("Judgement")) == 3


def test_a_report_on_an_unfinished_task_reaches_its_agents(task, agents, backline):
    queued = task("--detach").item
    assert backline.json("bug", "Mind page 0").item["fix_tasks"] == []
    backline("resume", queued["id"])
    assert "Mind page 0" in agents.asked("Plan")[0]


def test_a_lineage_that_cannot_be_read_is_tried_twice_then_waits(task, backline, repo):
    task()
    moved = repo.rename(repo.with_name("moved"))
    outcome = backline.json("bug", "Wrong")
    assert (outcome.code, outcome.item["reason"]) == (3, "tracing_failed")
    assert path_of(outcome.item, TRACE) == ["tracing_lineage", "tracing_failed"] * 2
    assert git(moved.rename(repo), "branch", "--show-current") == "main"
    assert backline.json("resume", outcome.item["id"]).item["state"] == "bug_recorded"


def test_a_report_can_be_canceled_and_waits_out_a_refused_key(task, agents, backline):
    task()
    bug = backline.json("bug", "Wrong", "--detach").item
    assert backline.json("cancel", bug["id"]).item["state"] == "canceled"
    agents.script("Judgement", error(401))
    outcome = backline.json("retry", bug["id"])
    assert (outcome.code, outcome.item["reason"], outcome.item["views"]) == (3, "key_refused", [])
    assert backline.json("cancel", bug["id"]).item["state"] == "canceled"
