"""The Celery launcher against a real Redis, with no worker."""

import json
import time

import dagster as dg
import pytest
import redis
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

from backline.definitions import defs
from backline.registry import open_instance
from resources.home import open_home
from resources.runtime.celery_launcher import Broker
from resources.runtime.dead_runs import WORKER_TAG, close_dead_run, find_dead_runs
from resources.runtime.tags import SLOTS_TAG
from resources.settings import load_settings
from resources.system.processes import ProcessId
from tests.support.postgres import postgres
from tests.support.redis_server import redis_server


def close_dead_runs(instance):
    for run_id, why in find_dead_runs(instance, lambda _run_id: None, start_seconds=45).items():
        close_dead_run(instance, run_id, why)


def test_long_work_has_a_queue_and_commands_and_upkeep_have_none(instance):
    queue_of = instance.run_launcher.queue_of
    jobs = defs.resolve_all_job_defs()
    queues = {job.name: queue_of(dg.DagsterRun(job.name, tags=job.run_tags)) for job in jobs}
    assert (queues["clip_stream"], queues["analyse_song"]) == ("media", "model")
    short = ("cancel_item", "retry_item", "submit_stream", "purge_logs", "write_report")
    assert {queues[name] for name in short} == {None}
    for item, queue in (("stream-0a", "media"), ("song-0a", "model")):
        tags, assets = {"dagster/partition": item}, {dg.AssetKey("any")}
        assert queue_of(dg.DagsterRun("__ASSET_JOB", tags=tags, asset_selection=assets)) == queue


@pytest.fixture
def instance(monkeypatch):
    with postgres() as database_url, redis_server() as url:
        monkeypatch.setenv("BACKLINE_DATABASE_URL", database_url)
        monkeypatch.setenv("BACKLINE_BROKER_URL", url)
        with open_instance(home := open_home()) as instance:
            yield instance
        home.store.close()


def launch(instance, kind="song"):
    code = ReconstructableRepository.for_module("backline.definitions", "defs")
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("backline"), "defs")
    run = dg.DagsterRun(
        "analyse_song",
        tags={SLOTS_TAG: kind},
        remote_job_origin=RemoteJobOrigin(repository, "analyse_song"),
        job_code_origin=code.get_reconstructable_job("analyse_song").get_python_origin(),
    )
    return instance.launch_run(instance.add_run(run).run_id, None).run_id


def test_a_run_may_wait_for_a_worker_but_not_stay_lost(instance, monkeypatch):
    lost, silent, taken, waiting, terminated = runs = [launch(instance) for _ in range(5)]
    with redis.Redis.from_url(Broker(load_settings()).url) as client:
        client.rpop("model", 3)
    elsewhere = ProcessId(host="another machine", pid=1, started=0).model_dump_json()
    instance.add_run_tags(silent, {WORKER_TAG: f"{silent} {elsewhere}"})
    assert instance.run_launcher.terminate(terminated)
    Broker(load_settings()).heartbeat(taken)

    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    close_dead_runs(instance)
    assert {each: instance.get_run_by_id(each).status.value for each in runs} == {
        lost: "FAILURE",
        silent: "FAILURE",
        taken: "STARTING",
        waiting: "STARTING",
        terminated: "CANCELED",
    }


def test_a_few_runs_of_a_kind_go_before_the_backlog_of_another(instance):
    runs = [launch(instance, kind) for kind in ("song", "song", "song", "task", "task")]

    with redis.Redis.from_url(Broker(load_settings()).url) as client:
        taken = [json.loads(each)["headers"]["id"] for each in client.rpop("model", 5)]

    sent = [instance.get_run_by_id(each).tags[DAGSTER_CELERY_TASK_ID_TAG] for each in runs]
    assert [sent.index(each) for each in taken] == [4, 3, 0, 1, 2]


def test_no_run_fails_while_redis_is_away(instance, monkeypatch):
    with redis.Redis.from_url(Broker(load_settings()).url) as client:
        client.shutdown(nosave=True)
    run_id, now = launch(instance), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    close_dead_runs(instance)
    assert instance.get_run_by_id(run_id).status is dg.DagsterRunStatus.STARTING
