"""What the code server and the daemon are spared, through the private API that it changes."""

import dagster as dg
import pytest
import sqlalchemy as sa
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._grpc import impl

from backline.registry import open_instance
from resources.runtime import servers


@pytest.fixture
def instance(home):
    with open_instance(home) as instance:
        yield instance


def test_ticks_share_the_open_instance_unless_another_asks(instance, monkeypatch):
    used = []

    @dg.sensor()
    def looks(context):
        used.append(context.instance)

    def tick(daemons):
        repository = dg.Definitions(sensors=[looks]).get_repository_def()
        sent = dg.deserialize_value(dg.serialize_value(daemons.get_ref()))
        impl.get_external_sensor_execution(repository, None, sent, "looks", *[None] * 5)
        return used.pop()

    monkeypatch.setattr(impl, "SensorEvaluationContext", impl.SensorEvaluationContext)  # Put back.
    servers.share_with_ticks(instance)

    with dg.DagsterInstance.get() as own, dg.instance_for_test() as other:
        assert tick(own) is tick(own) is instance
        assert tick(other).root_directory == other.root_directory


@pytest.mark.filterwarnings("ignore:Error loading repository location")
def test_definitions_are_fetched_again_only_until_they_load(instance, tmp_path, monkeypatch):
    stock = WorkspaceProcessContext.refresh_workspace
    monkeypatch.setattr(WorkspaceProcessContext, "refresh_workspace", stock)  # Put back.
    servers.refresh_only_after_errors()
    code = tmp_path / "late_definitions.py"
    origin = InProcessCodeLocationOrigin(LoadableTargetOrigin(python_file=str(code)))

    with WorkspaceProcessContext(instance, InProcessTestWorkspaceLoadTarget(origin)) as workspace:
        assert workspace.has_code_location_error(origin.location_name)
        code.write_text("import dagster\ndefs = dagster.Definitions()", "utf-8")
        workspace.refresh_workspace()
        assert not workspace.has_code_location_error(origin.location_name)

        loaded = workspace.get_current_workspace()
        workspace.refresh_workspace()
        assert workspace.get_current_workspace() is loaded


def test_a_sensors_state_is_read_with_one_query(instance):
    instance.get_instigator_state("origin", "selector")
    queries = []
    engine = instance.schedule_storage._engine
    sa.event.listen(engine, "before_execute", lambda _db, query, *_: queries.append(query))

    instance.get_instigator_state("origin", "selector")

    assert len(queries) == 1
