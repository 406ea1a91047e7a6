"""The command jobs, the tags and materializing, in real runs but without the servers."""

import re
import threading
import uuid
from collections import Counter

import dagster as dg
import pytest
import yaml
from dagster._core.origin import JobPythonOrigin

from backline.definitions import build_definitions, defs
from backline.registry import open_instance
from pipelines.core.kind import Item
from pipelines.core.run_lease import RunLease
from pipelines.song_analysis.kind import SONGS
from resources.errors import Refused
from resources.home import open_home
from resources.llm.resource import ModelResource
from resources.runtime.asset_events import is_materialized
from resources.runtime.control import RunControl
from resources.runtime.launcher import code_origin, run_here
from resources.runtime.tags import BACKFILL_TAG, SLOTS_TAG
from tests.pipelines.stream_clips.conftest import endpoint, tones  # noqa: F401
from tests.support.driver import launch_in_dagster, verses
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import FILES, GOAL, TESTS, ScriptedAgents
from tests.support.graphql_page import PAGE
from tests.support.repositories import make_repository

JOBS = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", PAGE.partition("## Submit")[0], re.M))
TASK_ASSETS = ["task_plan", "task_change", "task_verdict"]


@pytest.fixture
def instance(home):
    with open_instance(home) as instance:
        yield instance


@pytest.fixture
def launch(instance):
    """Run a command job. Gives its run's tags, or its error."""

    def run(job, **config):
        result = defs.resolve_job_def(job).execute_in_process(
            config, instance=instance, raise_on_error=False
        )
        for failure in result.get_step_failure_events():
            return failure.event_specific_data.error.message
        return instance.get_run_by_id(result.run_id).tags

    return run


@pytest.fixture
def backfill(instance):
    """One run of a backfill, as Dagster makes it. Gives the metadata of what it materialized."""

    def run(item_id, assets):
        keys, run_id = {dg.AssetKey(name) for name in assets}, str(uuid.uuid4())
        job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=keys)
        instance.add_dynamic_partitions(job.partitions_def.name, [item_id])
        succeeded = run_here(instance, job, run_id, item_id, {BACKFILL_TAG: "abcdefgh"})
        assert succeeded, [event.message for event in instance.all_logs(run_id)]
        events = instance.all_logs(run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
        made = (event.asset_materialization for event in events)
        return {each.asset_key.to_user_string(): each.metadata for each in made}

    return run


def test_the_page_lists_every_field_of_every_job_and_the_launchpad_describes_it():
    commands = {job.name for job in defs.resolve_all_job_defs() if job.config_mapping}
    assert set(JOBS) == commands
    for name, row in JOBS.items():
        job = defs.resolve_job_def(name)
        fields = job.config_mapping.config_schema.config_type.fields
        required = {name for name, field in fields.items() if field.is_required}

        assert set(re.findall(r"`(\w+)`", row)) == set(fields)
        assert set(re.findall(r"`(\w+)`", row.partition("optionally")[0])) == required
        assert job.description and all(field.description for field in fields.values())


def test_every_asset_has_a_group_and_a_description():
    for asset in defs.resolve_all_asset_specs():
        assert asset.description and f"`{asset.group_name}`" in PAGE, asset.key


def test_a_wrong_value_fails_by_the_name_of_its_field(launch, backline, model, tmp_path):
    song = {"path": str(backline.write(verses(1)))}
    task = {"goal": GOAL, "repo": str(make_repository(tmp_path / "repo", FILES))}
    for job, config, field, value in [
        ("submit_song", {}, "path", "no\0where.lrc"),
        ("submit_song", song, "from", "Elvish?"),
        ("submit_song", song, "encoding", "morse"),
        ("submit_song", song, "glossary", "nowhere.txt"),
        ("submit_stream", song, "until", "tomorrow"),
        ("submit_task", task, "repo", "nowhere"),
        ("submit_task", task, "agent", "nobody"),
        ("report_bug", {"text": "It is slow."}, "task", "nothing"),
        ("resume_item", {}, "id", "nothing"),
        ("set_budget", {}, "usd", -1),
    ]:
        assert re.search(rf"\b{field}(:| must)|--{field} ", launch(job, **config | {field: value}))

    assert backline.json("list").items == []


def test_a_field_cannot_read_the_environment(launch):
    with pytest.raises(dg.DagsterInvalidConfigError, match="root:path"):
        launch("submit_song", path={"env": "BACKLINE_HOME"})
    secret = {"resources": {"model": {"config": {"model": {"env": "BACKLINE_HOME"}}}}}
    with pytest.raises(dg.DagsterInvalidConfigError, match="config:model"):
        dg.validate_run_config(defs.resolve_job_def("analyse_song"), secret)
    dg.validate_run_config(
        defs.resolve_job_def("analyse_song"), {"resources": {"model": {"config": {"model": "a"}}}}
    )


def test_the_newest_run_follows_a_parked_item_that_moves_without_one(launch, backline, model):
    def newest():
        backline.tick("item_status")
        tags = backline.runs()[-1].tags
        return tags["backline/state"], tags.get("backline/reason")

    launch("set_budget", tokens=1)
    song_id = launch("submit_song", path=str(backline.write(verses(2))))["backline/id"]
    backline.run_what_is_due("dispatch")
    assert newest() == ("running", "budget_exceeded")

    backline("cancel", song_id)
    assert newest() == ("canceled", "canceled")

    backline("retry", song_id, "--detach")
    assert newest() == ("queued", "")


def test_a_run_that_has_parked_its_item_does_not_take_it_for_stolen(backline, home):
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    control, looked = RunControl(managed=True), threading.Event()
    lease = RunLease(home, Item(SONGS, song_id), "a-run", control, looked.set)
    lease.acquire(None)

    lease.release()

    assert looked.wait(60)
    lease.close()
    assert control.stop_reason is None


def test_only_long_work_takes_a_slot_in_the_queue(launch, backline):
    song = backline.json("song", backline.write(verses(1))).item

    retried = launch("retry_item", id=song["id"])

    assert backline.runs()[0].tags[SLOTS_TAG] == "song"
    assert (retried["backline/kind"], SLOTS_TAG in retried) == ("song", False)


def test_a_backfill_pays_only_for_what_songs_lack(backfill, backline, model):
    done, partial, queued = (verses(2, of=name) for name in ("done", "partial", "queued"))
    model.script = lambda request: error(400) if request.line == partial[1] else None
    songs = [
        backline.json("song", backline.write(lines), *flags).item["id"]
        for lines, flags in ((done, ()), (partial, ()), (queued, ["--detach"]))
    ]
    model.behave()

    made = [backfill(song, ["song_analysis"])["song_analysis"] for song in songs]

    assert [each["state"].value for each in made] == ["succeeded"] * 3
    assert Counter(model.asked) == Counter([partial[1], None, *queued, None])


def test_a_backfill_finishes_a_task_once_and_shows_it_again(
    launch, backfill, backline, model, tmp_path
):
    ScriptedAgents(model)
    repo = make_repository(tmp_path / "repo", FILES)
    task_id = launch("submit_task", goal=GOAL, repo=str(repo), test=TESTS)["backline/id"]
    first = backfill(task_id, TASK_ASSETS)
    finished = backline.show(task_id)

    again = backfill(task_id, TASK_ASSETS)

    assert list(first) == list(again) == TASK_ASSETS
    assert "+    return items" in again["task_change"]["diff"].value
    assert (finished["state"], len(model.requests)) == ("done", 3)
    assert backline.show(task_id)["history"] == finished["history"]

    bug_id = launch("report_bug", text="Page 0 is odd.", task=task_id)["backline/id"]
    traced = [backfill(bug_id, ["bug_record"])["bug_record"]["category"] for _ in range(2)]
    assert ([each.value for each in traced], len(model.requests)) == (["coder"] * 2, 3 + 3)


def test_a_backfill_does_not_resume_a_blocked_task(launch, backfill, backline, model, tmp_path):
    model.script = lambda request: error(401)
    repo = make_repository(tmp_path / "repo", FILES)
    task = backline.json("task", GOAL, "--repo", repo, "--test", TESTS).item
    model.behave()

    assert backfill(task["id"], TASK_ASSETS) == {}

    assert (backline.show(task["id"])["state"], model.requests) == ("blocked_pending_human", [])
    assert launch("resume_item", id=task["id"])["backline/state"] == "planning_brd_prd_sdd"


def test_a_backfill_leaves_a_stopped_stream_and_transcribes_none_twice(
    launch,
    backfill,
    backline,
    tones,  # noqa: F811
    endpoint,  # noqa: F811
):
    every = [key.path[0] for key in defs.resolve_all_asset_keys() if "stream_" in key.path[0]]
    options = {"language": "ja", "loudness": -16, "fade": 0.5, "audio_format": "mp3"}
    stream_id = launch("submit_stream", path=str(tones), until="ingest", **options)["backline/id"]
    assert list(backfill(stream_id, every)) == ["stream_ingest"]
    assert (backfill(stream_id, every), endpoint.uploads) == ({}, [])
    launch("submit_stream", path=str(tones), until="ingest")
    for tags in ({BACKFILL_TAG: "abcdefgh"}, {}):
        launch_in_dagster(open_home(), stream_id, tags)
        assert (backline.show(stream_id)["reason"], endpoint.uploads) == ("stopped", [])

    launch("resume_item", id=stream_id)
    assert set(backfill(stream_id, every)) == set(every)
    finished, calls = backline.show(stream_id), len(endpoint.uploads)
    assert endpoint.uploads[0].form["language"] == "ja"

    assert backfill(stream_id, every)["stream_split"]["step"].value == "skipped"
    assert (finished["state"], len(endpoint.uploads)) == ("collection_synced", calls)
    assert backline.show(stream_id)["history"] == finished["history"]


def test_approve_takes_a_corrected_list_and_refuses_a_wrong_one(launch, backline, tones, tmp_path):  # noqa: F811
    stream_id = backline.json("stream", tones, "--review").item["id"]
    (listed := tmp_path / "list.txt").write_text("0:01 - 9:04 Too long")
    assert "list.txt" in launch("approve_stream", id=stream_id, set_list=str(listed))

    listed.write_text("0:01 - 0:04 One")
    launch("approve_stream", id=stream_id, set_list=str(listed))
    backline.run_what_is_due("dispatch")

    stream = backline.show(stream_id)
    assert (stream["state"], stream["songs"][0]["title"]) == ("collection_synced", "One")


def test_deploy_says_that_it_needs_a_supervisor(launch):
    assert "No supervisor runs" in launch("deploy", ref="main")


def test_a_queued_re_execution_has_no_state(backline, instance):
    backline("song", backline.write(verses(1)))
    (parent,) = backline.runs()

    again = instance.create_run_for_job(
        defs.resolve_job_def(parent.job_name),
        tags=parent.tags,
        parent_run_id=parent.run_id,
        root_run_id=parent.run_id,
        remote_job_origin=parent.remote_job_origin,
        job_code_origin=JobPythonOrigin(parent.job_name, code_origin()),
    )
    again = instance.submit_run(again.run_id, None)

    assert parent.tags["backline/state"] == "succeeded"
    assert (again.tags["backline/state"], again.tags["backline/title"]) == ("", "song")


def test_a_resource_replaces_its_settings_and_has_no_field_for_a_secret(backline, model, instance):
    changed = build_definitions(resources={"model": ModelResource(model="another")})
    config = {"path": str(backline.write(verses(1)))}

    changed.resolve_job_def("submit_song").execute_in_process(config, instance=instance)

    assert backline.only_item()["model"] == "another"
    for resource in (defs.resources[name] for name in defs.resources.keys() - {"analyser"}):
        assert not re.search("key|url|token|cookie", " ".join(type(resource).model_fields))
        assert resource.model_dump(exclude_none=True)
    with pytest.raises(dg.Failure, match="concurrency"):
        ModelResource(concurrency=0).apply(open_home().settings)


def test_an_operators_instance_settings_are_kept(home, monkeypatch):
    open_instance(home).dispose()
    path = home.dagster / "dagster.yaml"
    config = yaml.safe_load(path.read_text())
    config["retention"] = {"schedule": {"purge_after_days": 7}}
    config["run_coordinator"]["config"]["max_concurrent_runs"] = 9
    config["run_coordinator"]["config"]["tag_concurrency_limits"] += [{"key": "mine", "limit": 1}]
    path.write_text(text := f"# Mine\n{yaml.safe_dump(config)}")

    open_instance(home).dispose()
    assert path.read_text() == text

    monkeypatch.setenv("BACKLINE_MAX_GOALS", "7")
    with open_instance(open_home()) as instance:
        queue = instance.get_concurrency_config().run_queue_config
        assert instance.get_settings("retention") == config["retention"]
    limits = {
        each.get("value", each["key"]): each["limit"] for each in queue.tag_concurrency_limits
    }
    assert (queue.max_concurrent_runs, limits["mine"], limits["task"]) == (9, 1, 7)


@pytest.mark.parametrize("text", ["nux: [", "- a list", "retention: 3", "no_such_setting: {}"])
def test_a_wrong_instance_file_is_named_and_left_as_it_is(home, text):
    open_instance(home).dispose()
    (path := home.dagster / "dagster.yaml").write_text(text)

    with pytest.raises(Refused, match=r"dagster\.yaml is wrong"):
        open_instance(home)

    assert text in path.read_text()


def test_limits_move_into_an_operators_concurrency_block(home):
    open_instance(home).dispose()
    with (home.dagster / "dagster.yaml").open("a") as file:
        file.write("concurrency: {pools: {default_limit: 3}}\n")

    for _ in range(2):
        with open_instance(home) as instance:
            config = instance.get_concurrency_config()
        limits = [each.get("value") for each in config.run_queue_config.tag_concurrency_limits]
        assert (config.pool_config.default_pool_limit, limits.count("song")) == (3, 1)


def test_a_good_result_is_green_again_after_a_run_that_never_started(backline, instance, later):
    song_id = backline.json("song", backline.write(verses(1))).item["id"]
    asset = dg.AssetKey("song_analysis")
    later(minutes=1)
    backline.tick("item_status")
    job = defs.resolve_job_def("analyse_song")
    run = instance.create_run_for_job(job, tags={"dagster/partition": song_id})
    backline.tick("item_status")
    assert not is_materialized(instance, asset, song_id)

    instance.report_run_failed(run)
    backline.tick("item_status")
    assert is_materialized(instance, asset, song_id)

    backline("export", song_id, "--format", "anki")
    backline.tick("item_status")
    (newest,) = instance.fetch_observations(asset, 1).records
    assert "file: anki" in newest.asset_observation.metadata
