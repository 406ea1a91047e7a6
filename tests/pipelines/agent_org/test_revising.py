"""`revise`, `logs`, and the ways to give a goal and its starting point."""

import json
import threading

import pytest

from backline.registry import open_instance
from tests.support.driver import eventually, moves
from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FILES,
    FIX,
    GOAL,
    TESTS,
    checking,
    coder_reply,
    edit,
    plans,
    review,
    step,
    write,
)
from tests.support.repositories import commit, git

RENAME = "Call it first, not start"
RENAMED = write("pages.py", FIX["content"].replace("start", "first"))


@pytest.fixture
def renames(agents):
    checks = [{"id": "C1", "requirements": ["R1"], "command": f"{TESTS} test_pages"}]
    agents.script(
        "Plan", plans(), plans(benchmark=checks, test_files=[], keeps_behaviour="A name.")
    )
    agents.script("Handover", coder_reply(FIX), coder_reply(RENAMED))
    agents.script("Review", review(), review(kind="refactoring"))


def test_a_revision_continues_the_branch_with_no_vote_and_only_once(
    task, agents, backline, model, repo, renames
):
    first = task().item
    refused = backline("resume", first["id"], "--note", RENAME)
    assert refused.code == 2 and "backline revise" in refused.err
    git(repo, "checkout", first["branch"])
    mine = commit(repo, {"mine.txt": "mine"})
    git(repo, "checkout", "main")

    queued = backline.json("revise", first["id"], "-", "--detach", stdin=RENAME).item
    assert "pull_request" not in queued["files"]
    assert f"git merge {mine[:12]}" in backline("merge", first["id"]).err
    assert backline("revise", first["id"], "Something else").code == 2
    backline("cancel", first["id"])
    item = backline.json("revise", first["id"], RENAME).item

    assert (item["state"], item["bugs"], item["revisions"]) == ("done", [], [RENAME])
    assert ("done", "planning_brd_prd_sdd") in moves(item, "org_task")
    assert git(repo, "rev-parse", f"{item['branch']}^") == mine
    assert all(RENAME in agents.asked(role)[1] for role in ("Plan", "Handover", "Review"))
    assert item["verdict"]["evidence"]["grade"] == "strong"
    assert backline.json("revise", first["id"], RENAME).item["commit"] == item["commit"]
    assert task().item["commit"] == item["commit"] and len(model.requests) == 6


def test_a_revision_must_keep_the_earlier_benchmark_passing(task, agents, backline, renames):
    task_id = task(test=None).item["id"]
    undoes = write("pages.py", FILES["pages.py"].replace("start", "first"))
    agents.script("Handover", coder_reply(undoes), coder_reply(RENAMED))
    item = backline.json("revise", task_id, RENAME).item
    assert item["state"] == "done" and "test_a_full_page" in item["bugs"][0]["text"]


def test_a_revision_may_change_what_the_first_plan_asked_for(task, agents, backline, repo):
    task_id = task("--merge").item["id"]
    commit(repo, {"later.txt": "later"})
    as_tuple = ACCEPTANCE.replace("[3, 4])", "(3, 4))")
    checks = [{"id": "C1", "requirements": ["R1"], "command": f"{TESTS} test_tuples"}]
    old = [{"test": name, "reason": "Lists."} for name in ("test_pages.py", "test_full_pages.py")]
    new = [{"path": "test_tuples.py", "content": as_tuple}]
    agents.script("Plan", plans(benchmark=checks, test_files=new, tests_to_change=old))
    change = [
        edit("pages.py", "items[", "tuple(items)["),
        write("test_full_pages.py", as_tuple),
        write(
            "test_pages.py", FILES["test_pages.py"].replace("[1])", "(1,))").replace("[])", "())")
        ),
    ]
    agents.script("Handover", coder_reply(*change))

    item = backline.json("revise", task_id, "Return tuples").item

    assert (item["state"], item["merged"], item["bugs"]) == ("done", False, [])
    assert "later.txt" not in item["summary"]["What changed"][-1]
    assert backline.json("merge", task_id).item["merged"]
    assert "tuple" in (repo / "pages.py").read_text()


def test_a_revision_may_remove_an_earlier_test_while_its_branch_is_checked_out(
    task, agents, backline, repo
):
    first = task().item
    git(repo, "checkout", first["branch"])
    old = [{"test": "test_full_pages.py", "reason": "It moves."}]
    agents.script("Plan", checking(TESTS, tests_to_change=old, keeps_behaviour="A test moves."))
    moves_it = {"tool": "run", "command": "mv test_full_pages.py test_sizes.py"}
    agents.script("Handover", coder_reply(moves_it))
    agents.script("Review", review(kind="tests"))
    item = backline.json("revise", first["id"], "Call it test_sizes.py").item
    assert (item["state"], item["bugs"]) == ("done", []) and (repo / "test_sizes.py").exists()


def test_a_goal_comes_from_a_file_and_starts_at_any_ref(backline, agents, repo, tmp_path):
    def submit(*flags):
        return backline.json("task", "--goal-file", goal, "--repo", repo, "--test", TESTS, *flags)

    (goal := tmp_path / "goal.txt").write_text(f"{GOAL}\r\n", encoding="utf-16")
    git(repo, "checkout", "-b", "release")
    git(repo, "tag", "v1", commit(repo, {"version": "1"}))
    git(repo, "checkout", "main")
    assert "no branch, tag or commit" in submit("--base", "absent").err
    assert "--merge needs a branch" in submit("--base", "v1", "--merge").err

    item = submit("--base", "release", "--merge").item
    assert (item["goal"], git(repo, "rev-parse", "release")) == (GOAL, item["commit"])
    assert (repo / "pages.py").read_text() == FILES["pages.py"]
    goal.unlink()
    assert "No such file" in submit().err


def test_the_agents_work_is_seen_as_it_happens(task, agents, backline, home):
    seen = threading.Event()
    look = step({"tool": "read", "path": "pages.py"}, {"tool": "run", "command": "expr 6 '*' 7"})
    agents.script("Plan", look | {"note": "I look \x1b[2Jround."}, plans())
    agents.script("Handover", lambda _request: seen.wait(90) and coder_reply(FIX))
    task_id = task("--detach").item["id"]
    assert "No activity" in backline("logs", task_id).err
    follower, worker = (
        backline.start("logs", task_id, "--follow"),
        backline.start("resume", task_id),
    )

    eventually(lambda: "Planner answers" in follower.printed)
    seen.set()

    assert (worker.finish().code, follower.finish().code) == (0, 0)
    said = ["Planner says: I look [2Jround.", "Planner reads: pages.py", "Planner runs: expr", "42"]
    said += ["Coder writes: pages.py", "Backline sees: 3 passed", "Reviewer answers"]
    assert all(part in follower.printed for part in said)
    assert backline("logs", task_id).out == follower.finish().out
    entries = map(json.loads, backline("logs", task_id, "--json").out.splitlines())
    assert {each["agent"] for each in entries} == {"Backline", "Planner", "Coder", "Reviewer"}
    with open_instance(home) as instance:
        events = instance.all_logs(backline.runs()[0].run_id)
    (step_key,) = {each.step_key for each in events if "Planner reads" in each.user_message}
    assert step_key == "task_plan.planner_work[draft]"
