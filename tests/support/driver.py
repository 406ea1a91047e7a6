"""Drives Backline through its command line, as a person does."""

import json
import re
import signal
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
from click.testing import CliRunner

from backline import registry
from backline.cli import build_cli
from backline.registry import open_instance
from resources.home import open_home
from resources.runtime.launcher import run_here
from resources.runtime.tags import FOUND_TAG
from resources.system.platform import IS_WINDOWS

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
AUTOMATION_TAG = "dagster/from_automation_condition"
COMMAND = str(Path(sys.executable).with_name("backline"))


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def items(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def item(self):
        (item,) = self.items
        return item


class Backline:
    """Calling it runs a command in this process; `start` runs one in a process of its own."""

    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def __call__(self, *args, stdin=None):
        result = CliRunner().invoke(
            build_cli(), [str(arg) for arg in args], stdin, catch_exceptions=False
        )
        return Outcome(result.exit_code, result.stdout, result.stderr)

    def json(self, *args, **options):
        return self(*args, "--json", **options)

    def show(self, item_id):
        return self.json("show", item_id).item

    def only_item(self):
        """The one item of the home, or {} before it exists. Safe to call from any thread."""
        from backline import registry
        from pipelines.core import views

        with open_home().store.read() as tx:
            return next((views.as_json(tx, s) for s in views.statuses(tx, registry.kinds())), {})

    def start(self, *args, env=None):
        process = Process(args, self.folder, env)
        self._started.append(process)
        return process

    def up(self, *flags):
        """Start the whole stack, and wait until it says where it is."""
        stack = self.start("up", "--port", 0, *flags)
        eventually(lambda: "is up at" in stack.printed or stack.poll() is not None, 200)
        assert stack.poll() is None, stack.printed
        stack.port = int(re.search(r"is up at http://\S+:(\d+)", stack.printed)[1])
        stack.console_port = int(re.search(r"console is at http://\S+:(\d+)", stack.printed)[1])
        return stack

    def tick(self, sensor):
        """Evaluate a sensor once, in this process, and execute a run that does the sensor's work.

        The result's `done` is what that run says it did.
        """
        from backline.definitions import defs

        with open_instance(open_home()) as instance:
            with dg.build_sensor_context(instance_ref=instance.get_ref(), definitions=defs) as ctx:
                result = defs.resolve_sensor_def(sensor).evaluate_tick(ctx)
            done = run_sensor_jobs(instance, result.run_requests)
        fields = ("run_requests", "skip_message", "asset_events")
        return SimpleNamespace(**{name: getattr(result, name) for name in fields}, done=done)

    def run_what_is_due(self, sensor, only=None):
        """Execute the runs that a sensor asks for, one after another. Return their items' ids."""
        from backline.definitions import defs

        requests = self.tick(sensor).run_requests
        requests = [each for each in requests if only in (None, each.partition_key)]
        with open_instance(open_home()) as instance:
            for request in requests:
                job = defs.resolve_job_def(request.job_name)
                instance.add_dynamic_partitions(job.partitions_def.name, [request.partition_key])
                run_here(instance, job, str(uuid.uuid4()), request.partition_key, request.tags)
        return [request.partition_key for request in requests]

    def write(self, lines, name="song.lrc"):
        """An LRC file with a line every five seconds."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        stamps = (f"[{n * 5 // 60:02}:{n * 5 % 60:02}.00]" for n in range(1, len(lines) + 1))
        path.write_text("".join(f"{s}{line}\n" for s, line in zip(stamps, lines, strict=True)))
        return path

    def runs(self):
        """The home's Dagster runs, oldest first, without those that do a sensor's work."""
        with open_instance(open_home()) as instance:
            runs = instance.get_runs(ascending=True)
        return [run for run in runs if not {FOUND_TAG, AUTOMATION_TAG} & run.tags.keys()]

    def steps(self, run):
        with open_instance(open_home()) as instance:
            return {step.step_key for step in instance.get_run_step_stats(run.run_id)}

    def close(self):
        for process in self._started:
            process.close()
        if not IS_WINDOWS and (releases := self.folder / "home" / "releases").exists():
            from backline.supervisor.keeper_client import stop_keeper

            stop_keeper(releases)


class Process(subprocess.Popen):
    def __init__(self, args, folder, env=None):
        self._logs = [folder / f"process-{id(self)}.{name}" for name in ("out", "err")]
        with self._logs[0].open("wb") as out, self._logs[1].open("wb") as err:
            super().__init__(
                [COMMAND, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=env,
                start_new_session=True,
            )

    @property
    def printed(self):
        return "".join(path.read_text() for path in self._logs)

    def finish(self, seconds=120):
        return Outcome(self.wait(seconds), *(path.read_text() for path in self._logs))

    def close(self):
        if self.poll() is None:
            self.send_signal(signal.SIGCONT)
            self.terminate()
            try:
                self.wait(30)
            except subprocess.TimeoutExpired:
                self.kill()


def run_sensor_jobs(instance, requests):
    """Execute the requested runs that are for no item. Return what they say they did."""
    from backline.definitions import defs

    done = []
    for request in requests:
        if FOUND_TAG in request.tags:
            job, run_id = defs.resolve_job_def(request.job_name), str(uuid.uuid4())
            assert run_here(instance, job, run_id, None, request.tags)
            (output,) = instance.all_logs(run_id, dg.DagsterEventType.STEP_OUTPUT)
            done.append(output.dagster_event.step_output_data.metadata["done"].value)
    return "\n".join(done)


def launch_in_dagster(home, item_id, tags):
    """Materialize all of an item's assets, as the button or a backfill does."""
    from backline.definitions import defs

    name = next(k for k in registry.kinds() if item_id.startswith(f"{k.name}-")).partitions
    specs = defs.resolve_all_asset_specs()
    keys = {spec.key for spec in specs if getattr(spec.partitions_def, "name", None) == name}
    job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=keys)
    with open_instance(home) as instance:
        instance.add_dynamic_partitions(name, [item_id])
        return run_here(instance, job, str(uuid.uuid4()), item_id, tags)


def verses(count, of="the night"):
    """Distinct English lines, none of which is part of another."""
    return [f"We sing verse {number:04} of {of}" for number in range(1, count + 1)]


def eventually(condition, seconds=90, every=0.05):
    """Wait for `condition` to give something true, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited condition never came true"
        time.sleep(every)
    return value


def moves(item, machine):
    return [(move["from"], move["to"]) for move in item["history"] if move["machine"] == machine]


def path_of(item, machine="org_task"):
    return [new for _old, new in moves(item, machine)]


def lines_in(item, state):
    return [line["text"] for line in item.get("lines", []) if line["state"] == state]
