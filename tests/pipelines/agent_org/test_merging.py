"""`--merge`: only a validated commit, and never over the user's work."""

from pathlib import Path

import pytest

from pipelines.agent_org.kind import TASKS
from pipelines.core import commands
from pipelines.core.kind import Item
from resources.git import Repository
from tests.support.driver import moves
from tests.support.fakes.scripted_agents import ACCEPTANCE, FILES, FIX, coder_reply
from tests.support.repositories import commit, git


def meanwhile(agents, happen):
    def reply(_request):
        happen()
        return coder_reply(FIX)

    agents.script("Handover", reply)


def validations(item):
    return sum(graph["stage"] == "validating" for graph in item["graphs"])


def test_a_done_task_is_merged_later_at_no_cost_and_only_once(task, repo, model):
    task()
    (repo / "notes.txt").write_text("mine")
    item = task("--merge").item
    assert (item["state"], item["merged"], validations(item)) == ("done", True, 1)
    assert ("done", "validating") in moves(item, "org_task")
    assert git(repo, "rev-parse", "main") == item["verdict"]["commit"]
    assert (repo / "pages.py").read_text() == FIX["content"]
    assert git(repo, "status", "--short") == "?? notes.txt"
    assert task("--merge").item["id"] == item["id"] and len(model.requests) == 3


def test_a_base_that_moved_is_validated_again(task, agents, repo):
    meanwhile(
        agents,
        lambda: commit(repo, {"test_pages.py": FILES["test_pages.py"].replace("[1], 3", "[1], 4")}),
    )
    item = task("--merge").item
    assert (item["state"], validations(item)) == ("done", 2)
    assert git(repo, "rev-parse", "main") == item["verdict"]["commit"]
    assert "[1], 4" in (repo / "test_pages.py").read_text()


def test_a_change_that_breaks_on_the_moved_base_is_not_merged(task, agents, repo):
    relies = (
        FILES["test_pages.py"].replace("test_a_short_page", "test_it").replace("5), [1]", "1), []")
    )
    meanwhile(agents, lambda: commit(repo, {"test_new.py": relies}))
    agents.script("Judgement", "no idea")
    item = task("--merge").item
    assert not item["merged"] and "test_it" in item["bugs"][0]["text"]
    assert (repo / "pages.py").read_text() == FILES["pages.py"]


def test_a_conflict_blocks_until_a_person_resolves_it(task, agents, repo, backline):
    theirs = FILES["pages.py"].replace("size - 1]", "size - 1]  # sic")
    meanwhile(agents, lambda: commit(repo, {"pages.py": theirs}))
    item = task("--merge").item
    assert item["reason"] == "merge_conflict" and "pages.py" in item["message"]
    assert git(repo, "status", "--short") == "" and (repo / "pages.py").read_text() == theirs

    git(repo, "checkout", item["branch"])
    git(repo, "merge", "--strategy-option=ours", "--no-edit", "main")
    git(repo, "checkout", "main")
    item = backline.json("resume", item["id"]).item
    assert (item["state"], validations(item)) == ("done", 2)
    assert (repo / "pages.py").read_text() == FIX["content"]


def test_uncommitted_work_in_the_way_blocks_the_merge(task, repo, backline):
    (repo / "pages.py").write_text("mine")
    item = task("--merge").item
    assert item["reason"] == "merge_conflict" and (repo / "pages.py").read_text() == "mine"
    git(repo, "checkout", "pages.py")
    assert backline.json("resume", item["id"]).item["merged"]


def test_a_conflict_in_the_benchmark_is_resolved_by_a_rebase(task, agents, repo, backline, model):
    meanwhile(agents, lambda: commit(repo, {"test_full_pages.py": "# To be written.\n"}))
    item = task("--merge", test=None).item
    assert item["reason"] == "merge_conflict"
    git(repo, "rebase", "--strategy-option=theirs", "main", item["branch"])
    git(repo, "checkout", "main")
    item = backline.json("resume", item["id"]).item
    assert (item["merged"], item["bugs"], len(model.requests)) == (True, [], 4)
    assert (repo / "test_full_pages.py").read_text() == ACCEPTANCE


def test_a_base_that_gained_the_same_change_costs_no_more_rounds(task, agents, repo, model):
    meanwhile(agents, lambda: commit(repo, {"pages.py": FIX["content"]}))
    item = task("--merge", test=None).item
    assert "same change" in item["message"] and len(model.requests) == 3


def test_a_cancel_that_misses_the_merge_says_so(task, backline, home, monkeypatch):
    real = Repository.advance

    def advance(*args):
        commands.cancel(home, Item(TASKS, backline.only_item()["id"]))
        real(*args)

    monkeypatch.setattr(Repository, "advance", advance)
    item = task("--merge", test=None).item
    assert (item["state"], item["merged"]) == ("canceled", True) and "too late" in item["message"]
    again = task("--merge", test=None).item
    assert (again["id"], again["state"]) == (item["id"], "done")


@pytest.mark.parametrize("how", ["merge", "the same goal"])
def test_a_done_task_is_merged_after_its_branch_has_moved(task, backline, repo, model, how):
    task_id = task().item["id"]
    commit(repo, {"later.txt": "later"})
    item = (backline.json("merge", task_id) if how == "merge" else task("--merge")).item
    assert (item["id"], item["merged"], validations(item)) == (task_id, True, 2)
    assert "Merged into" in Path(item["files"]["pull_request"]).read_text()
    assert backline.json("merge", task_id).code == 0 and len(model.requests) == 3
    assert git(repo, "rev-parse", "main") == item["commit"]


def test_a_new_task_for_a_goal_that_was_met_names_the_old_one(task, backline, repo):
    task_id = task().item["id"]
    commit(repo, {"later.txt": "later"})
    new = task("--detach")
    assert new.item["id"] != task_id and f"backline merge {task_id}" in new.err
    assert "only validated work" in backline("merge", new.item["id"]).err
