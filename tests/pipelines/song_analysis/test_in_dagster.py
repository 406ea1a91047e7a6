"""What a person can do to a song from Dagster's side, and the ops on Dagster's own executors."""

from collections import Counter

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from backline.definitions import build_definitions, defs
from backline.registry import open_instance
from tests.support.driver import eventually, launch_in_dagster, lines_in, verses
from tests.support.fakes.model_server import error

ON_OUTPUTS = {"step_dependency_config": {"require_upstream_step_success": False}}


def on_threads():
    return defs.resolve_job_def("analyse_song")


def in_process():
    executor = dg.in_process_executor.configured(ON_OUTPUTS)
    return build_definitions(executor).resolve_job_def("analyse_song")


def in_many_processes():
    executor = dg.multiprocess_executor.configured(ON_OUTPUTS | {"max_concurrent": 2})
    return build_definitions(executor).resolve_job_def("analyse_song")


@pytest.fixture
def instance(home):
    with open_instance(home) as instance:
        yield instance


def execute(job, instance, song_id, **options):
    instance.add_dynamic_partitions("songs", [song_id])
    tags = {"dagster/partition": song_id}
    return dg.execute_job(dg.reconstructable(job), instance, tags=tags, **options)


def steps_of(instance, run_id):
    stats = instance.get_run_step_stats(run_id)
    return {each.step_key.removeprefix("song_analysis."): each.status.value for each in stats}


def test_the_definitions_load():
    dg.Definitions.validate_loadable(defs)

    assert "song_analysis" in {key.to_user_string() for key in defs.resolve_all_asset_keys()}


def test_re_executing_from_failure_asks_for_the_failed_lines_and_the_summary_only(
    backline, model, instance
):
    lines = verses(6)
    bad = [lines[1], lines[4]]
    model.script = lambda request: error(500) if request.line in bad else None
    song = backline.json("song", backline.write(lines)).item
    model.behave()

    again = dg.ReexecutionOptions.from_failure(song["run_ids"][0], instance)
    result = execute(on_threads, instance, song["id"], reexecution_options=again)

    assert result.success
    assert Counter(model.asked) == Counter([*bad, None])
    assert backline.show(song["id"])["state"] == "succeeded"
    assert steps_of(instance, result.run_id).keys() == {
        "line_analysis_generate[2]",
        "line_analysis_generate[5]",
        *(f"song_analysis_{step}" for step in ("summarize", "align", "assemble", "validate")),
    }


def test_re_executing_after_a_refused_key_does_every_line(backline, model, instance, later):
    lines = verses(50)
    model.script = lambda request: error(401)
    song = backline.json("song", backline.write(lines)).item
    model.behave()
    later(seconds=5)

    again = dg.ReexecutionOptions.from_failure(song["run_ids"][0], instance)

    assert execute(on_threads, instance, song["id"], reexecution_options=again).success
    assert Counter(model.asked) == Counter([*lines, None])


def test_re_executing_a_killed_run_ends_and_leaves_the_rest_to_dispatch(backline, model, instance):
    lines = verses(60)
    model.hold(lambda request: True)
    worker = backline.start("song", backline.write(lines))
    eventually(lambda: len(model.requests) == 16)
    run_id = instance.get_runs()[0].run_id
    eventually(lambda: len(instance.get_run_step_stats(run_id)) == 1 + 32)
    worker.kill()
    worker.wait()
    backline.tick("rescue")
    model.behave()

    again = dg.ReexecutionOptions.from_failure(run_id, instance)
    execute(on_threads, instance, backline.only_item()["id"], reexecution_options=again)
    backline.run_what_is_due("dispatch")

    assert backline.only_item()["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*lines, None])


def test_a_partial_song_is_observed_but_not_materialized(backline, model, instance):
    lines = verses(2)
    model.script = lambda request: error(400) if request.line == lines[1] else None

    song = backline.json("song", backline.write(lines)).item

    steps = steps_of(instance, song["run_ids"][0])
    assert [step for step, status in steps.items() if status != "SUCCESS"] == [
        "line_analysis_generate[2]",
        "song_analysis_validate",
    ]
    assert instance.get_latest_materialization_event(dg.AssetKey("song_analysis")) is None
    (seen,) = instance.fetch_observations(dg.AssetKey("song_analysis"), 5).records
    assert seen.asset_observation.metadata["state"].value == "partial"
    checks = instance.all_logs(song["run_ids"][0], dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    results = (check.dagster_event.event_specific_data for check in checks)
    assert [each.check_name for each in results if not each.passed] == ["lines_analysed"]


def test_a_songs_checks_follow_a_correction_that_has_no_run(backline, model, instance):
    def status():
        backline.tick("item_status")
        check = dg.AssetCheckKey(dg.AssetKey("song_analysis"), "lines_analysed")
        (info,) = instance.event_log_storage.get_asset_check_partition_info([check])
        assert info.partition_key == song_id and info.is_current
        return info.latest_execution_status.value

    lines = verses(2)
    model.script = lambda request: error(400) if request.line == lines[1] else None
    song_id = backline.json("song", backline.write(lines)).item["id"]
    assert status() == "FAILED"
    backline("correct", song_id, "2", "--translation", "mine")
    assert status() == "SUCCEEDED"
    backline("correct", song_id, "2", "--undo", "translation")
    assert status() == "FAILED"


def test_materializing_a_finished_song_again_costs_nothing(backline, model, instance):
    song = backline.json("song", backline.write(verses(2))).item
    model.behave()

    result = execute(on_threads, instance, song["id"])

    assert len(result.get_asset_materialization_events()) == 1
    assert (model.asked, backline.show(song["id"])["state"]) == ([], "succeeded")


def test_materializing_a_partition_that_is_no_song_says_so(instance):
    result = execute(on_threads, instance, "song-made-up")

    (failure,) = result.get_step_failure_events()
    assert "No item has the id" in failure.event_specific_data.error.to_string()


def test_terminate_cancels_a_song_that_the_command_line_runs(backline, model, instance):
    model.hold(lambda request: request.number > 2)
    command = backline.start("song", backline.write(verses(6)), "--json")
    eventually(lambda: len(lines_in(backline.only_item(), "succeeded")) == 2)

    assert instance.run_coordinator.cancel_run(backline.only_item()["run_ids"][0])

    done = command.finish()
    assert (done.code, done.item["state"]) == (130, "canceled")
    assert len(lines_in(done.item, "succeeded")) == 2
    (run,) = instance.get_runs()
    assert (run.status.value, run.tags["backline/state"]) == ("CANCELED", "canceled")


def test_a_backfill_that_fails_stops_its_run_but_does_not_cancel_the_song(
    backline, model, instance, home
):
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    instance.add_backfill(PartitionBackfill("failing", BulkActionStatus.FAILING, False, {}, 0.0))
    model.hold(lambda request: instance.run_coordinator.cancel_run(instance.get_run_ids()[0]))

    assert not launch_in_dagster(home, song_id, {"dagster/backfill": "failing"})

    assert instance.get_runs()[0].status.value == "CANCELED"
    assert backline.tick("dispatch").run_requests[0].partition_key == song_id


@pytest.mark.parametrize("job", [in_process, in_many_processes])
def test_the_ops_run_unchanged_on_stock_executors(backline, model, instance, job):
    flaky, broken = lines = verses(2)

    def script(request):
        if request.line == broken:
            return error(400)
        return error(500) if request.line == flaky and request.nth == 1 else None

    model.script = script
    song_id = backline.json("song", backline.write(lines), "--detach").item["id"]

    assert not execute(job, instance, song_id).success

    song = backline.show(song_id)
    assert (song["state"], lines_in(song, "succeeded")) == ("partial", [flaky])
    assert Counter(model.asked) == {flaky: 2, broken: 1, None: 1}
    model.behave()
    assert backline("retry", song_id).code == 0


def test_a_stock_executor_parks_a_song_at_its_budget(backline, model, instance):
    backline("budget", "--tokens", 1)
    song_id = backline.json("song", backline.write(verses(2)), "--detach").item["id"]

    assert execute(in_process, instance, song_id).success

    song = backline.show(song_id)
    assert (song["state"], song["reason"], model.asked) == ("running", "budget_exceeded", [])
    backline("budget", "--clear")
    assert backline("resume", song_id).code == 0
