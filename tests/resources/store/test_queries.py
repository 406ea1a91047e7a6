"""The product's queries give the same answers on SQLite and on PostgreSQL."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import sqlalchemy as sa

from backline import registry
from pipelines.agent_org.kind import TASKS
from pipelines.core import listing
from pipelines.core.kind import Item
from pipelines.core.listing import ItemFilter
from pipelines.core.run_lease import RunLease
from pipelines.core.scheduling import due
from pipelines.deploys import commands as deploys
from pipelines.deploys import sampling
from pipelines.deploys.config import Policy
from pipelines.deploys.records import Deployment
from pipelines.deploys.states import DEPLOYMENT, DeployState
from pipelines.deploys.tables import services
from pipelines.upkeep.notifying import notify
from resources import clock
from resources.home import open_home
from resources.runtime.control import RunControl
from resources.store.machines import move
from resources.store.tables import events
from resources.system.processes import ProcessId
from tests.resources.limits.test_budgets import charge_all_that_is_allowed
from tests.support.console_server import serving
from tests.support.driver import verses
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import FILES, GOAL, TESTS, ScriptedAgents
from tests.support.fakes.webhook import Webhook
from tests.support.repositories import make_repository


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "repo", FILES)


def test_lists_are_paged_and_filtered_by_any_text(home, backline):
    paths = [backline.write(verses(1, name), f"{name}.lrc") for name in ("100%", "a_b", "夜 'Hi\\")]
    percent, low, odd = (backline.json("song", path, "--detach").item["id"] for path in paths)
    backline("cancel", low)

    def found(size=9, **wanted):
        with home.store.read() as tx:
            page = listing.page(tx, registry.kinds(), ItemFilter(**wanted), size)
        return [status.item.id for status in page.statuses]

    assert (found(2), found(after=low)) == ([odd, low], [percent])
    assert (found(state="canceled"), found(kind="task"), found(needs_person=True)) == (
        [low],
        [],
        [],
    )
    for words, item in (("%", percent), ("_", low), ("夜 'hI\\", odd), (odd.upper(), odd)):
        assert found(words=words) == [item]
    assert found(state="\0") == found(words="x\0y") == []


def test_a_nul_in_a_message_does_not_undo_the_write(home):
    event = {"machine": "m", "subject": "s", "from_state": "a", "to_state": "b", "at": clock.now()}
    with home.store.write() as tx:
        tx.execute(events.insert(), event | {"message": "a\0b"})
        tx.execute(events.insert(), [event | {"message": "a\0b"}] * 2)

        assert [text[::2] for text in tx.scalars(sa.select(events.c.message))] == ["ab"] * 3


def test_claimers_who_race_start_no_more_goals_than_the_limit(home, backline, model, repo):
    flags = ("--repo", repo, "--test", TESTS, "--detach")
    ids = [backline.json("task", f"{GOAL} {n}", *flags).item["id"] for n in range(5)]
    with home.store.read() as tx:
        assert [(d.item.id, d.job_name) for d in due(tx, TASKS)] == [
            (each, "plan_task") for each in ids[:2]
        ]
    leases = [
        RunLease(home, Item(TASKS, i), f"run-{i}", RunControl(managed=True), dict) for i in ids
    ]
    together = threading.Barrier(len(ids))

    def claim(lease):
        with home.store.read():  # So that each has a connection ready.
            together.wait()
        lease.acquire(None)

    with ThreadPoolExecutor(len(ids)) as pool:
        list(pool.map(claim, leases))
    with home.store.read() as tx:
        claimed = list(filter(None, tx.scalars(sa.select(TASKS.table.c.claim_token))))
    for lease in leases:
        lease.close()

    assert len(claimed) == home.settings.max_goals == 2


def test_a_budget_holds_against_parallel_reservations(home, backline, model):
    billed = charge_all_that_is_allowed(model)
    backline("budget", "--tokens", 30_000)
    paths = [backline.write(verses(8, of=name), f"{name}.lrc") for name in ("dawn", "dusk")]

    songs = backline.json("song", *paths).items

    assert {song["reason"] for song in songs} == {"budget_exceeded"}
    assert 25_000 < sum(billed) <= 30_000
    assert backline.json("budget").items[1]["used"]["total_tokens"] == sum(billed)
    needs = backline.json("report").item["needs_a_person"]
    assert {row["id"] for row in needs} == {song["id"] for song in songs}
    with serving(home) as console:
        assert songs[0]["id"] in console.get("/?needs_person=1").text
        assert "verse 0001" in console.get(f"/items/{songs[0]['id']}").text


def test_a_task_is_done_sampled_reported_notified_and_shown(
    home, backline, model, repo, monkeypatch
):
    ScriptedAgents(model)
    policy = Policy(repo=repo, port=0).model_dump(mode="json")
    service = {"config_path": "deploy.toml", "policy": policy, "seen_at": clock.now()}
    service |= {"process": ProcessId.mine().model_dump(), "live": {"name": "a", "commit": "b"}}
    with home.store.write() as tx:
        tx.execute(services.insert(), {"id": "service", **service})
    deployment = deploys.stage(home, "HEAD")
    assert deploys.stage(home, "HEAD") == deployment
    with home.store.write() as tx:
        way = [state for state in DeployState if state is not DeployState.CHECKS_FAILED]
        for old, new in pairwise(way[: way.index(DeployState.MONITORING) + 1]):
            move(tx, DEPLOYMENT, deployment, old, new)

    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        notify(open_home(), registry.kinds())
        task = backline.json("task", GOAL, "--repo", repo, "--test", TESTS).item
        notify(open_home(), registry.kinds())

    assert (task["state"], task["loop_round"]) == ("done", 1)
    assert [(told["id"], told["state"]) for told in webhook.received] == [(task["id"], "done")]
    with home.store.write() as tx:
        signals = sampling.read_signals(tx, Deployment.load(tx, deployment))
        sampling.save_sample(tx, deployment, "sensor", signals)
        assert sampling.seconds_since_last(tx, deployment, "sensor") < float("inf")
        for tally in (signals.window, sampling.baseline(tx, clock.now())):
            assert (tally.work, tally.errors, tally.verdicts, tally.approved) == (3, 0, 1, 1)
    report = backline.json("report").item
    assert {"kind": "task", "state": "done", "items": 1} in report["items_by_state"]
    assert len(report["time_per_step"]) == 3
    assert sum(row["calls"] for row in report["cost_by_day_and_model"]) == 3
    with serving(home) as console:
        here = f"/items/{task['id']}"
        assert GOAL in console.get("/").text and GOAL in console.get(here).text
        for page in ("/budgets", "/deploys?after=%00", f"/items/{deployment}", "/?words=%00%FF%25"):
            assert console.get(page).status_code == 200
        for page in ("/items/%00", f"{here}/logs/%00", f"{here}/files/%00"):
            assert console.get(page).status_code in (400, 404)
    backline("cancel", deployment)
    assert backline.show(deployment)["state"] == "anomaly_detected"
    assert backline.run_what_is_due("dispatch") == []
    assert "has not ended" in backline("delete", deployment, "--yes").err
    assert backline("delete", task["id"], "--yes").code == 0


def test_a_songs_json_is_read_in_queries(home, backline, model):
    model.script = lambda request: error(400) if request.line == verses(1)[0] else None
    song_id = backline.json("song", backline.write(verses(2)), "--level=beginner").item["id"]
    backline("correct", song_id, 1, "--translation", "Mine")
    model.behave()

    song = backline.json("redo", song_id, 2).item

    assert (song["state"], song["level"], model.asked) == ("succeeded", "beginner", [verses(2)[1]])
    assert re.search(r"\ben +en\b", backline("list").out)
