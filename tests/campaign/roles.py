"""What the forked processes do. Importing this loads all of Backline, once for all of them."""

import gc
import importlib
import threading
import time
import traceback
import uuid

import dagster as dg

from backline import registry
from backline.definitions import defs
from backline.registry import open_instance
from backline.supervisor import serving
from pipelines.core import views
from pipelines.deploys.config import load_config
from resources import fault_points
from resources.home import open_home
from resources.runtime.launcher import run_here
from resources.runtime.tags import DISPATCH_TAG
from resources.store import database
from tests.campaign.stack import Launch, Sight
from tests.support.driver import run_sensor_jobs

_LOADED_LATE = (
    *("httpcore2", "anyio", "pandas", "upath", "py3langid", "jinja2"),
    "resources.llm.client",
    "resources.runtime.postgres",
    "resources.publishers.library",
    "resources.publishers.bilibili.publisher",
    "resources.media.cutting",
    "pipelines.stream_clips.steps",
)
for module in _LOADED_LATE:
    importlib.import_module(module)
_repository = defs.get_repository_def()
_repository.load_all_definitions()
gc.freeze()


def make_home(_ask):
    open_instance(open_home()).dispose()
    open_home().store.close()


def worker(ask, launch, lock_seconds):
    database.BUSY_SECONDS = lock_seconds or database.BUSY_SECONDS
    with open_instance(open_home()) as instance:
        job = _repository.get_job(launch.job)
        instance.add_dynamic_partitions(job.partitions_def.name, [launch.item_id])
        fault_points.listen(ask)
        run_here(instance, job, str(uuid.uuid4()), launch.item_id, launch.tags)


def supervisor(ask, config):
    home = open_home()
    fault_points.listen(ask)
    serving.supervise(home, config, load_config(config), threading.Event(), print)


def sensors(ask):
    """In place of Dagster's daemon: tick the real sensors, and use each run key once."""
    try:
        opened = open_instance(open_home())
    except Exception:  # A fault lasts some ticks, so a start that it prevents must count as one.
        time.sleep(ask(Sight()))
        raise
    with opened as instance:
        fault_points.listen(ask)
        while True:
            try:
                sight = _look(instance)
            except Exception:  # The daemon records a failed tick, and goes on.
                traceback.print_exc()
                sight = Sight()
            time.sleep(ask(sight))


def _look(instance):
    def tick(name):
        with dg.build_sensor_context(instance=instance, repository_def=_repository) as context:
            return _repository.get_sensor_def(name)(context).run_requests or ()

    run_sensor_jobs(instance, tick("rescue"))
    tick("clip_subtitles")
    requests = tick("dispatch")
    with open_home().store.read() as tx:
        statuses = views.statuses(tx, [each for each in registry.kinds() if each.name != "bug"])
    status = statuses[-1] if statuses else None  # The one that was given is the oldest.
    runs = instance.get_runs()
    used = {run.tags.get(DISPATCH_TAG) for run in runs}
    return Sight(
        launches=tuple(
            Launch(each.run_key, each.job_name, each.partition_key, each.tags)
            for each in requests
            if each.run_key not in used
        ),
        open_runs=sum(not run.is_finished for run in runs),
        state=status and status.state,
        is_done=bool(status and not status.is_unfinished and not status.needs_person),
    )
