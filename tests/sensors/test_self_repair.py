"""Bug, task, deployment, rollback, and round again, three times at most."""

from tests.support.driver import eventually
from tests.support.fakes.scripted_agents import ScriptedAgents, coder_reply, plans, write
from tests.support.supervised_site import Site


def test_a_fix_is_deployed_by_sensor_and_a_bug_gets_three_tries(backline, model, tmp_path):
    site, agents = Site(backline, tmp_path), ScriptedAgents(model)
    check = [{"id": "C1", "requirements": ["R1"], "command": "sh test_release.sh"}]
    tap = "echo 1..1; grep -q v2 release && echo 'ok 1 - v2' || { echo 'not ok 1 - v2'; exit 1; }"
    files = [{"path": "test_release.sh", "content": tap}]
    agents.script("Plan", plans(benchmark=check, test_files=files))
    agents.script("Handover", coder_reply(write("release", "v2 forgets"), tests="grep v2 release"))

    def items(kind):
        return [each for each in backline.json("list").items if each["kind"] == kind]

    def one_try():
        assert "Opened" in backline.tick("mend").done
        assert backline.json("resume", items("task")[0]["id"]).item["merged"]
        assert "Staged" in backline.tick("mend").done
        return site.reach(items("deploy")[0]["id"], "rolled_back", "finalized")

    site.supervise()
    backline("bug", "From before", "--engine")
    assert backline.tick("mend").run_requests == []
    site.supervisor.close()
    site.configure("[mend]\n")
    site.supervise()

    bug = backline.json("bug", "It should be v2", "--engine").item
    tries = [one_try() for _ in range(3)]
    assert {(each["state"], each["bug_id"]) for each in tries} == {("rolled_back", bug["id"])}
    assert "The canary exited with 1" in agents.asked("Plan")[-1]
    backline.tick("mend")
    assert "no more are tried" in backline.show(tries[-1]["rollback_bug_id"])["message"]
    assert (len(items("task")), site.get()) == (3, "v1")

    agents.script("Handover", coder_reply(write("release", "v2"), tests="grep v2 release"))
    backline("bug", "It should still be v2", "--engine")
    assert one_try()["state"] == "finalized" and eventually(lambda: site.get() == "v2")

    fix, deployment = items("task")[0], items("deploy")[0]
    assert "is live" in backline("delete", deployment["id"], "--yes").err
    failed = tries[0]
    assert "would be deployed again" in backline("delete", failed["id"], "--yes").err
    assert backline("delete", fix["id"], failed["task_id"], failed["id"], "--yes").code == 0
    assert backline.tick("mend").run_requests == []
    assert backline("delete", bug["id"], failed["rollback_bug_id"], "--yes").code == 0
    assert backline.tick("mend").run_requests == [] and site.get() == "v2"
