"""Good and bad releases of a small real service, under a real supervisor."""

import shutil
import subprocess
from pathlib import Path

import pytest

from resources import clock
from resources.store.tables import events
from tests.support.driver import eventually, path_of
from tests.support.postgres import postgres
from tests.support.repositories import commit, git
from tests.support.supervised_site import SteadyClient

BLOCKED = "blocked_pending_human"
TRIAL = ["candidate_starting", "health_check_running"]
TO_WINDOW = [*TRIAL, "health_check_passed", "cutover_in_progress", "live", "monitoring"]
PATH_B = [*TO_WINDOW, "anomaly_detected", "rollback_in_progress"]


def test_a_good_release_takes_over_and_no_request_fails(site, backline, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-the-service")
    monkeypatch.setenv("SHOP_KEY", "for-the-live-one")
    monkeypatch.setenv("SHOP_LOGIN", "looks-harmless")
    site.configure(secrets=["SHOP_KEY", "SHOP_LOGIN"])
    site.supervise()
    with SteadyClient(site, "/note") as client:
        outcome = site.deploy("v2")
    item = outcome.item
    assert (outcome.code, item["kind"], item["is_live"]) == (0, "deploy", True)
    assert path_of(item, "deployment") == [*TO_WINDOW, "monitoring_window_clean", "finalized"]
    assert "evidence is thin" in item["message"] and item["samples"]
    assert {check["name"] for check in item["checks"]} == {
        "process_alive",
        "http_health",
        "canary_task",
    }
    assert client.failures == [] and {answer for _, answer in client.answers} == {"v1", "v2"}
    # Every note is kept, and the canary's went into the copy.
    assert site.notes() == [(answer, "live") for _, answer in client.answers]
    assert site.processes() == site.checkouts() == [item["id"]]
    log = Path(item["files"]["log"]).read_text()
    assert "v2 candidate sees []" in log and "v2 live sees ['SHOP_KEY']" in log
    assert "looks-harmless" not in log and "Its settings: [secret]" in log
    assert "canary passed" in backline("show", item["id"]).out


def test_path_a_never_touches_live_and_reverts_each_kind_of_failure(site, backline):
    site.supervise()
    (site.repo / "mine.txt").write_text("uncommitted")
    faults = {
        "stillborn": "process_alive",
        "forgets": "canary_task",
        "uninstallable": "install",
    }
    with SteadyClient(site) as client:
        for fault, reason in faults.items():
            outcome = site.deploy(f"v2 {fault}")
            item = outcome.item
            assert (outcome.code, item["reason"]) == (1, reason)
            assert path_of(item, "deployment") == [*TRIAL, "health_check_failed", "rolled_back"]
            assert git(site.repo, "rev-parse", "main") == item["revert_commit"]
            assert (site.repo / "release").read_text() == "v1"
            bug = backline.show(item["rollback_bug_id"])
            assert (bug["category"], bug["signals"]["reason"]) == ("core_engine", reason)
    assert {answer for _, answer in client.answers} == {"v1"} and site.notes() == []
    assert git(site.repo, "status", "--short") == "?? mine.txt"
    eventually(lambda: site.processes() == site.checkouts())


def test_a_release_that_crashes_after_cutover_is_replaced_and_its_merge_reverted(site, backline):
    site.configure(window_seconds=600)
    site.supervise()
    git(site.repo, "checkout", "-b", "feature")
    site.release("v2 crashes")
    git(site.repo, "checkout", "main")
    git(site.repo, "merge", "--no-ff", "--no-edit", "feature")
    deployment = site.reach(backline.json("deploy", "HEAD", "--detach").item["id"], "monitoring")
    commit(site.repo, {"later.txt": "kept"})
    assert site.get("/note") == "v2"

    assert site.get() == "v1"

    item = site.reach(deployment["id"], "rolled_back")
    assert path_of(item, "deployment") == [*PATH_B, "rolled_back"]
    assert item["rollback_reason"]["signals"]["exits"] == 2
    assert ("v2", "live") in site.notes()
    assert [(site.repo / name).read_text() for name in ("release", "later.txt")] == ["v1", "kept"]


def test_failed_probes_roll_back_and_the_revert_waits_beside_uncommitted_work(site):
    site.configure(window_seconds=600)
    site.supervise()
    deployment = site.begin("v2 stubborn", "monitoring")
    (site.repo / "release").write_text("my draft")
    shutil.rmtree(next((site.folder / "home" / "releases").glob("first-*/")))
    site.flag("v2-sickens")
    item = site.reach(deployment, "rolled_back")
    assert (item["reason"], site.get()) == ("health_probes", "v1")
    assert (site.repo / "release").read_text() == "my draft"
    assert git(site.repo, "show", f"{item['revert_branch']}:release") == "v1"


def record_verdicts(home, approved, rejected):
    moves = [("org_task", "validating", "done")] * approved
    moves += [("root_cause_trace", "test_failed", "tracing_lineage")] * rejected
    names = ("machine", "from_state", "to_state")
    rows = [dict(zip(names, move, strict=True), subject="x", at=clock.now()) for move in moves]
    with home.store.write() as tx:
        tx.execute(events.insert(), rows)


def test_the_approval_rate_rolls_back_when_it_shifts_and_tasks_close_the_window(
    site, home, backline
):
    site.configure(window_seconds=600, window_tasks=4)
    site.supervise()
    record_verdicts(home, 40, 10)
    deployment = site.begin("v2", "monitoring")
    sample, check = backline.tick("deploy_monitor").asset_events
    assert (check.check_name, check.passed) == ("no_anomaly", True)
    assert sample.metadata["baseline_approval_rate"].value == 0.8
    assert "sensor" in {each["source"] for each in backline.show(deployment)["samples"]}
    record_verdicts(home, 4, 1)
    assert "4 tasks" in site.reach(deployment, "finalized")["message"]

    deployment = site.begin("v3", "monitoring")
    record_verdicts(home, 0, 6)
    assert (site.reach(deployment, "rolled_back")["reason"], site.get()) == (
        "validator_approval_rate",
        "v2",
    )
    (check,) = backline.tick("deploy_monitor").asset_events
    assert not check.passed


@pytest.mark.parametrize("path", ["a", "b"])
def test_a_revert_that_conflicts_restores_service_and_stops_deploys(site, backline, path):
    site.configure(window_seconds=600)
    site.supervise()
    bad = site.release("v2 stillborn" if path == "a" else "v2")
    tip = site.release("v3")
    deployment = backline.json("deploy", bad, "--detach").item["id"]
    if path == "b":
        site.reach(deployment, "monitoring")
        site.flag("v2-sickens")
    item = site.reach(deployment, BLOCKED)
    assert path_of(item, "deployment")[-2:] == ["rollback_failed", BLOCKED]
    assert "mechanism itself failed" in item["message"] and "service is up" in item["message"]
    assert (site.get(), git(site.repo, "rev-parse", "main")) == ("v1", tip)
    assert git(site.repo, "status", "--short") == "" and backline("deploy", "main").code == 2
    assert backline.json("resume", deployment).item["state"] == "rolled_back"
    assert len([each for each in backline.json("list").items if each["kind"] == "bug"]) == 1


def test_an_old_release_that_does_not_restart_needs_a_person(site, backline):
    site.configure(window_seconds=600)
    site.supervise()
    deployment = site.begin("v2", "monitoring")
    site.flag("v1-stillborn")
    backline("cancel", deployment)
    item = site.reach(deployment, BLOCKED)
    assert (item["reason"], item["is_live"], site.get()) == ("rollback_failed", True, "v2")
    site.flag("v1-stillborn", on=False)
    item = backline.json("resume", deployment).item
    assert (item["state"], item["revert_commit"], site.get()) == ("rolled_back", None, "v1")
    eventually(lambda: len(site.checkouts()) == 1)
    assert not item["is_live"] and site.processes() == site.checkouts()

    deployment = site.begin("v3", "monitoring")
    for name in ("v1", "v3"):
        site.flag(f"{name}-stillborn")
    backline("cancel", deployment)
    assert "service is down" in site.reach(deployment, BLOCKED)["message"]
    backline("cancel", deployment)
    for name in ("v1", "v3"):
        site.flag(f"{name}-stillborn", on=False)
    assert site.get() == "v1"


def test_a_failed_checkout_or_cutover_blocks_with_the_old_release_serving(site, backline):
    site.supervise()
    database = site.folder / "notes.db"
    shutil.copy(database, site.folder / "kept.db")
    database.write_text("not a database, though long enough to be looked at" * 100)
    outcome = site.deploy("v2 stillborn-live")
    assert (outcome.code, outcome.item["reason"]) == (3, "checkout_failed")
    shutil.copy(site.folder / "kept.db", database)
    with SteadyClient(site) as client:
        item = backline.json("resume", outcome.item["id"]).item
    assert (item["state"], item["reason"], client.failures) == (BLOCKED, "cutover_failed", [])
    assert site.deploy("v3").code == 0 and backline.show(item["id"])["state"] == "canceled"


def test_a_postgresql_database_is_copied_for_the_trial_and_its_password_stays_secret(site):
    def ask(query):
        return subprocess.check_output(["psql", "-XAtc", query, url], text=True).split()

    with postgres() as url:
        site.configure(database=url)
        site.supervise()
        assert site.get("/note") == "v1"
        bad, good = site.deploy("v2 forgets"), site.deploy("v3")
        assert (bad.code, good.code, ask("SELECT * FROM notes")) == (1, 0, ["v1|live"])
        assert ask("SELECT datname FROM pg_database WHERE datname LIKE 'backline_trial%'") == []
        site.supervisor.close()
    assert "Its settings: None [secret]" in bad.item["rollback_reason"]["output"]
    kept = (path for path in (site.folder / "home").rglob("*") if path.is_file())
    assert [path for path in kept if b"not-for-logs" in path.read_bytes()] == []


def test_a_revert_goes_to_the_branch_that_was_deployed_and_is_made_once(site, backline):
    site.supervise()
    first = git(site.repo, "rev-parse", "HEAD")
    site.release("v2 quits")
    git(site.repo, "tag", "-am", "Two", "two")
    git(site.repo, "checkout", "-b", "mine")
    item = backline.json("deploy", "two").item
    assert (item["revert_branch"], git(site.repo, "show", "main:release")) == ("main", "v1")
    assert "stay in the foreground" in item["message"]

    git(site.repo, "checkout", "main")
    fixed = site.release("v3")
    assert backline("deploy", "two").code == 1 and git(site.repo, "rev-parse", "main") == fixed
    assert site.deploy("v4 quits").code == 1 and (site.repo / "release").read_text() == "v1"

    git(site.repo, "checkout", "--detach")
    git(site.repo, "update-ref", "refs/remotes/origin/next", site.release("v5"))
    assert (backline("deploy", "origin/next").code, site.get()) == (0, "v5")
    site.flag("v1-forgets")
    older = backline.json("deploy", first).item
    assert (older["state"], older["revert_commit"], site.get()) == ("rolled_back", None, "v5")


def test_one_deployment_at_a_time_and_a_cancel_leaves_nothing(site, backline):
    site.supervise()
    deployment = site.begin("v2 pauses-canary", "health_check_running")
    assert backline.json("deploy", "main", "--detach").item["id"] == deployment
    assert "one deployment runs at a time" in backline("deploy", "main~1").err
    assert "already running" in backline("supervise", site.config).err
    assert backline.json("cancel", deployment).item["state"] == "canceled"
    eventually(lambda: len(site.checkouts()) == 1 and site.processes() == site.checkouts())
    assert (site.repo / "release").read_text() == "v2 pauses-canary"


def test_a_candidate_backline_leaves_the_exports_of_a_finished_song_alone(backline, monkeypatch):
    lyrics, out = backline.write(["A canary sings"]), backline.folder / "out"
    assert backline("song", lyrics, "--out", out).code == 0
    shutil.rmtree(out)
    monkeypatch.setenv("BACKLINE_CANDIDATE", "1")
    backline("song", lyrics)
    assert not out.exists()


def test_a_bad_config_or_ref_is_named_and_changes_nothing(site, backline):
    def refusal(*command):
        outcome = backline(*command)
        assert outcome.code == 2
        assert "hunter2" not in outcome.err
        return outcome.err

    assert "No supervisor" in refusal("deploy", "main")
    assert "cannot be read" in refusal("supervise", site.folder / "absent.toml")
    for changes, message in [
        ({"port": 70000}, "`port` is wrong"),
        ({"helth": "/"}, "no setting `helth`"),
        ({"health": "health"}, "`health` is wrong"),
        ({"itself": True, "host": "192.0.2.1"}, "must be loopback"),
        ({"start": " "}, "`start` is wrong"),
        ({"repo": "flags"}, "not a git repository"),
        ({"database": "mysql://me:hunter2@host/db"}, "`database` must be"),
        ({"database": "host=db password=hunter2"}, "`database` must be"),
        ({"database": "a\0b"}, "NUL"),
        ({"repo": "~no-such-user/shop"}, "no-such-user"),
        ({"more": "port ="}, "not valid TOML"),
    ]:
        site.configure(**changes)
        assert message in refusal("supervise", site.config)
    site.configure(start="exit 4", install="true")
    failed = backline("supervise", site.config)
    assert failed.code == 1 and "exited with 4" in failed.err
    site.configure(install="exit 5")
    assert "install command exited with 5" in backline("supervise", site.config).err

    site.configure(itself="false")
    site.config.write_text(site.config.read_text().replace("\n", "\r\n"), encoding="utf-16")
    site.supervise()
    for ref in ("nowhere", "--all", "", "main; true"):
        assert "has no commit" in refusal("deploy", "--", ref)
    assert backline.json("list").items == []
