"""Dagster instances other than the home's own: `dagster dev`, and a user's DAGSTER_HOME."""

import os
import shutil
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

from backline.definitions import defs
from backline.server.health import definitions_load
from backline.server.ports import free_port
from resources.home import DEVELOPMENT_HOME
from resources.system.managed_process import ManagedProcess
from tests.support.driver import EXAMPLES, verses
from tests.support.graphql_page import Api

ROOT = EXAMPLES.parent


@pytest.fixture
def queued(backline, model):
    """A song that waits in the real home."""
    return backline.json("song", backline.write(verses(2)), "--detach").item


def test_another_instance_does_nothing_in_the_home_and_says_why(backline, model, queued, tmp_path):
    (tmp_path / "mine").mkdir()
    with dg.DagsterInstance.local_temp(str(tmp_path / "mine")) as instance:
        for sensor in defs.sensors:
            if isinstance(sensor, dg.AutomationConditionSensorDefinition):
                continue  # It only follows materializations, and this instance can make none.
            tick = sensor.evaluate_tick(dg.build_sensor_context(instance, definitions=defs))
            assert not tick.run_requests
            assert "does not belong to the home" in tick.skip_message
        song = defs.resolve_job_def("analyse_song")
        instance.add_dynamic_partitions(song.partitions_def.name, [queued["id"]])
        for job, options in (
            ("analyse_song", {"partition_key": queued["id"]}),
            ("cancel_item", {"run_config": {"id": queued["id"]}}),
            *((schedule.job_name, {}) for schedule in defs.schedules),
        ):
            run = defs.resolve_job_def(job).execute_in_process(
                instance=instance, raise_on_error=False, **options
            )
            assert not run.success
            assert "does not belong to the home" in str(run.all_events)

    assert backline.show(queued["id"]) == queued
    assert model.requests == []


def test_the_development_instance_has_the_run_limits_of_a_home(backline, tmp_path):
    def limits(folder):
        config = yaml.safe_load((folder / "dagster.yaml").read_text())["run_coordinator"]["config"]
        return config["tag_concurrency_limits"]

    backline.runs()  # Writes the home's dagster.yaml.
    any_kind, *named = limits(ROOT)
    real = limits(tmp_path / "home" / "dagster")

    assert [each for each in named if each not in real] == []
    assert any_kind | {"value": "song"} in real


@pytest.mark.timeout(600)
def test_dagster_dev_finishes_a_song_in_a_home_of_its_own(
    backline, model, queued, tmp_path, monkeypatch
):
    checkout, port = tmp_path / "checkout", free_port()
    shutil.copytree(EXAMPLES, checkout / "examples")
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, checkout)
    # Dagster reads this file in each of its processes. Nothing listens on that port.
    (checkout / ".env").write_text(
        f"BACKLINE_DATABASE_URL=postgresql://me@127.0.0.1:{free_port()}/real\n"
    )
    monkeypatch.delenv("DAGSTER_HOME")
    dagster = str(Path(sys.executable).with_name("dagster"))
    command = [dagster, "dev", "-w", "workspace.yaml", "--host", "127.0.0.1", "--port", str(port)]

    with ManagedProcess(command, env=dict(os.environ), cwd=checkout, stdout=sys.__stderr__):
        assert definitions_load(port, 300) is None
        api = Api(port)
        song_id = api.command("Submit", path="examples/furusato.lrc", to="en")["backline/id"]
        run = api.follow(song_id, "succeeded")

    assert run["tags"]["backline/slots"] == "song"
    assert list((checkout / DEVELOPMENT_HOME / "results" / song_id).glob("*.html"))
    assert backline.only_item() == queued
    assert not any("We sing" in str(request.line) for request in model.requests)
