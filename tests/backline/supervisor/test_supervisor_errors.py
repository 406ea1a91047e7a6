"""Errors that are not a bad release: a kill, a locked database, a bug, a changed config."""

import sqlite3
from contextlib import closing

from pipelines.deploys.records import Service
from tests.support.driver import eventually, path_of
from tests.support.repositories import make_repository

BLOCKED = "blocked_pending_human"
BROKEN_WHILE_FLAGGED = """\
from pathlib import Path

from backline.supervisor import releases, rollback, serving, trial

def break_it(owner, name):
    step = getattr(owner, name)
    is_broken = Path("flags", name).exists
    setattr(owner, name, lambda *args: 1 / 0 if is_broken() else step(*args))

break_it(releases.Releases, "install")
break_it(trial.checks, "run_checks")
break_it(trial.sampling, "baseline")
break_it(rollback, "revert")
serving._TRY_PAUSE_SECONDS = 0
"""


def test_a_step_that_keeps_failing_asks_for_a_person_while_the_old_release_serves(site, backline):
    site.supervise(with_faults=BROKEN_WHILE_FLAGGED)
    for step, release, state, reason in [
        ("install", "v2", "candidate_starting", "checkout_failed"),
        ("run_checks", "v3", "health_check_running", "checkout_failed"),
        ("baseline", "v4", "cutover_in_progress", "cutover_failed"),
        ("revert", "v5 forgets", "health_check_failed", "rollback_failed"),
    ]:
        site.flag(step)
        item = site.deploy(release).item
        site.flag(step, on=False)
        assert (item["state"], item["reason"], site.get()) == (BLOCKED, reason, "v1")
        assert state in path_of(item, "deployment")[-3:] and "ZeroDivisionError" in item["message"]
        assert item["message"].count(f"`backline resume {item['id']}`") == 1
    assert backline.json("resume", item["id"]).item["revert_branch"] == "main"


def test_a_release_that_is_killed_is_restarted_while_the_store_is_locked(site, home, backline):
    def kill_the_release():
        ((process, _),) = site.running()
        process.kill()

    site.configure(window_seconds=600)
    site.supervise()
    deployment = site.begin("v2", "monitoring")
    with closing(sqlite3.connect(home.path / "backline.db", timeout=60)) as store:
        store.execute("BEGIN IMMEDIATE")
        kill_the_release()
        assert site.get() == "v2"
    eventually(lambda: any(each["exits"] for each in backline.show(deployment)["samples"]))
    assert backline.show(deployment)["state"] == "monitoring"
    kill_the_release()
    assert (site.reach(deployment, "rolled_back")["reason"], site.get()) == ("process_exits", "v1")


def test_a_stopped_supervisor_is_reported_and_resumes_under_a_changed_config(site, backline, later):
    site.supervise()
    deployment = site.begin("v2 pauses-candidate", "health_check_running")
    site.supervisor.terminate()
    assert (site.supervisor.finish().code, site.processes()) == (0, [])
    assert "No supervisor" in backline("deploy", "main").err
    later(minutes=1)
    waiting = backline.json("resume", deployment)
    assert (waiting.code, waiting.item["reason"]) == (3, "supervisor_down")

    make_repository(site.folder / "other", {"release": "other"})
    site.configure(repo="other")
    assert "another repository" in backline("supervise", site.config).err

    site.configure(start_seconds=0.5)
    site.flag("v1-hangs-once")
    supervisor = site.supervise()
    assert (site.reach(deployment, "rolled_back")["reason"], site.get()) == ("http_health", "v1")
    assert "did not become healthy" in supervisor.printed


def test_it_sends_heartbeats_during_a_long_first_install(site, home):
    def seen_at():
        with home.store.read() as tx:
            return (service := Service.load(tx)) and service.seen_at

    site.flag("v1-pauses-install")
    quick = "from pipelines.deploys import records\nrecords.HEARTBEAT_SECONDS = 0.1"
    supervisor = site.supervise(with_faults=quick, wait=False)
    registered = eventually(seen_at)
    eventually(lambda: seen_at() > registered)
    supervisor.terminate()
    assert (supervisor.finish().code, seen_at()) == (0, None)
