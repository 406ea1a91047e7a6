"""Deleting a task leaves the repository's branches and the roles' skills."""

from pipelines.agent_org.roles import skills
from pipelines.agent_org.tables import bugs
from resources.git import Repository
from tests.support.fakes.scripted_agents import FILES, GOAL, TESTS, ScriptedAgents
from tests.support.repositories import git, make_repository
from tests.support.stored import tables_with


def test_its_worktrees_and_reports_go_and_its_branch_and_skills_stay(backline, model, home):
    ScriptedAgents(model)
    repo = make_repository(backline.folder / "repo", FILES)
    command = "task", GOAL, "--repo", repo, "--test", TESTS
    task = backline.json(*command).item
    report, engine = (
        backline.json("bug", "It is slow", "--task", task["id"], "--detach", *flags).item["id"]
        for flags in ((), ("--engine",))
    )
    Repository.open(repo).checkout(home.work / task["id"] / "1-left", task["commit"])
    with home.store.write() as tx:
        skills.add(tx, "coder", "Measure first.", report)
    refs = git(repo, "for-each-ref")

    gone = backline.json("delete", task["id"], report, "--yes")

    assert (gone.code, [each["id"] for each in gone.items]) == (0, [task["id"], report])
    assert git(repo, "for-each-ref") == refs and task["branch"] in refs
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert tables_with(home, task["id"]) == {"deleted_items", "model_calls"}
    assert (backline.only_item()["id"], backline.only_item()["task_id"]) == (engine, None)
    with home.store.read() as tx:
        assert skills.current(tx, "coder").text == "Measure first."
        assert len(tx.execute(bugs.select()).all()) == 1
    assert backline.json(*command).item["state"] == "done"
