"""`BACKLINE_RUN_DAYS`, on SQLite and on PostgreSQL."""

import uuid

import dagster as dg
import pytest

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.upkeep import doctor
from pipelines.upkeep.tables import prunings
from resources.home import open_home
from resources.runtime import asset_events
from resources.runtime.history_size import history_bytes
from resources.runtime.launcher import run_here
from tests.pipelines.song_analysis.test_in_dagster import execute, on_threads
from tests.support.driver import launch_in_dagster, verses
from tests.support.fakes.model_server import error

RESULT = dg.AssetKey("song_analysis")


@pytest.fixture
def instance(home):
    with open_instance(home) as instance:
        yield instance


def purge(instance):
    """Run the nightly job, and return what it says it did."""
    assert run_here(instance, defs.resolve_job_def("purge_logs"), str(uuid.uuid4()), None, {})
    made = instance.get_latest_materialization_event(dg.AssetKey("log_retention"))
    return {name: each.value for name, each in made.asset_materialization.metadata.items()}


def shown(instance, ids):
    """What Dagster's pages show of these partitions, worked out afresh."""
    instance.event_log_storage.wipe_asset_cached_status(RESULT)
    partitions = dg.DynamicPartitionsDefinition(name="songs")
    newest = [
        fetch(dg.AssetRecordsFilter(RESULT, asset_partitions=[each]), limit=1).records
        for fetch in (instance.fetch_materializations, instance.fetch_observations)
        for each in ids
    ]
    keys = list(defs.resolve_asset_graph().get_check_keys_for_assets({RESULT}))
    return (
        instance.get_status_by_partition(RESULT, ids, partitions),
        newest,
        set(instance.event_log_storage.get_asset_check_partition_info(keys)),
        [instance.get_runs(dg.RunsFilter(tags={"backline/id": each}), limit=1) for each in ids],
    )


def has_steps(instance, run_id):
    return bool(instance.all_logs(run_id, dg.DagsterEventType.STEP_START))


def test_old_runs_are_pruned_and_everything_still_works(
    home, backline, model, instance, monkeypatch
):
    def song(name, lines=2):
        return backline.json("song", backline.write(verses(lines, name), f"{name}.lrc")).item["id"]

    bad = {verses(1, name)[0] for name in ("twice", "failed", "again")}
    model.script = lambda request: error(400) if request.line in bad else None
    twice, failed, again = song("twice", 25), song("failed"), song("again")
    model.behave()
    backline("retry", twice)
    backline("budget", "--tokens", 1)
    ids = [twice, failed, again, paused := song("paused")]
    backline.tick("item_status")
    items, before = [backline.show(each) for each in ids], shown(instance, ids)
    (first, second), (failed_run,), (parent,), (parked,) = (each["run_ids"] for each in items)

    assert "runs pruned" not in purge(instance)
    monkeypatch.setenv("BACKLINE_RUN_DAYS", "1")
    assert purge(instance)["step events deleted"] == 0 and has_steps(instance, first)
    monkeypatch.setenv("BACKLINE_RUN_DAYS", "0")
    newest, size = asset_events.newest_id(instance), history_bytes(home)
    done = purge(instance)

    assert instance.get_run_by_id(first) is None and not instance.all_logs(first)
    assert [has_steps(instance, each) for each in (second, failed_run, parked)] == [0, 0, 1]
    assert ([backline.show(each) for each in ids], shown(instance, ids)) == (items, before)
    assert history_bytes(home) < size and asset_events.newest_id(instance) > newest
    with home.store.read() as tx:
        (record,) = tx.execute(prunings.select())
    assert first in record.deleted_runs and {second, failed_run} <= set(record.pruned_runs)
    assert record.step_events == done["step events deleted"] > 25 * 3

    backline("budget", "--clear")
    model.behave()
    from_failure = dg.ReexecutionOptions.from_failure(parent, instance)
    assert execute(on_threads, instance, again, reexecution_options=from_failure).success
    assert launch_in_dagster(home, failed, {"dagster/backfill": "abcdefgh"})
    assert sorted(filter(None, model.asked)) == sorted(bad - {verses(1, "twice")[0]})
    assert backline("correct", twice, 1, "--translation", "Mine").code == 0
    assert backline("retry", paused).code == 0
    backline.tick("item_status")
    purge(instance)
    assert {each.value for each in shown(instance, ids)[0].values()} == {"MATERIALIZED"}
    assert {backline.show(each)["state"] for each in ids} == {"succeeded"}
    assert backline.show(twice)["lines"][0]["translation"] == "Mine"


def test_doctor_suggests_it_once_the_runs_are_large(home, instance, monkeypatch):
    def advice():
        return [each.fix for each in doctor._run_history(open_home().settings)]

    assert advice() == []
    monkeypatch.setattr(doctor, "_LARGE_RUNS_BYTES", 1000)
    assert "BACKLINE_RUN_DAYS" in advice()[0]
    monkeypatch.setenv("BACKLINE_RUN_DAYS", "30")
    assert advice() == []
