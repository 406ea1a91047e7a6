"""What the tests run on Windows besides commands. The first argument names the function."""

import json
import locale
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

from resources.system import files
from resources.system.interrupts import accept_stop_requests
from resources.system.managed_process import ManagedProcess, was_killed
from resources.system.processes import is_being_written

# Celery is not installed, and the migrations' environment runs as it is imported.
NOT_IMPORTED = ("runtime.celery_launcher", "runtime.worker", "migrations.env")


def _started(name):
    command = [sys.executable, "-P", __file__, name]
    child = ManagedProcess(command, env=os.environ, stdout=subprocess.PIPE, grace_seconds=300)
    assert child.process.stdout.readline().strip() == b"started"
    return child


def wait():
    print("started", flush=True)
    for _ in range(6000):
        time.sleep(0.1)


def start_a_child():
    child = subprocess.Popen([sys.executable, "-P", __file__, "wait"], stdout=subprocess.PIPE)
    child.stdout.readline()
    wait()


def start_a_family():
    with _started("start_a_child"):
        wait()


def tidy_up_on_request():
    signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.5), os._exit(7)))
    accept_stop_requests()
    wait()


def stop_children():
    with _started("tidy_up_on_request") as accepts, _started("wait") as other:
        pass
    return {
        "accepts": accepts.process.returncode,
        "other_was_killed": was_killed(other.process.returncode),
    }


def use_open_files(folder):
    path, found = Path(folder, "file"), {"is_being_written": {}}
    for mode in ("ab", "rb"):
        with path.open(mode):
            found["is_being_written"][mode] = is_being_written(path)
    files._IN_USE_SECONDS = 300
    threading.Timer(0.5, path.open("rb").close).start()
    files.write_atomic(path, b"new")
    found["after_a_reader"] = path.read_text()
    files._IN_USE_SECONDS = 0.2
    with path.open("rb"):
        try:
            files.write_atomic(path, b"newer")
        except PermissionError as error:
            found["error"] = error.strerror
    found["after_a_reader_that_stays"] = path.read_text()
    return found | {"files": [each.name for each in path.parent.iterdir()]}


def draw_subtitles(folder):
    import pysubs2

    from resources.media.burning import _filter
    from resources.media.ffmpeg import run_ffmpeg

    pysubs2.SSAFile().save(script := Path(folder, "a,b;c.ass"))
    run_ffmpeg(
        ["-f", "lavfi", "-i", "color=d=0.04", "-vf", _filter(script), "-f", "null", "-"], script
    )
    return "ffmpeg opened it"


def command(*arguments):
    from click.testing import CliRunner

    from backline.cli import build_cli

    result = CliRunner().invoke(build_cli(), arguments, catch_exceptions=False)
    return result.exit_code, result.output


def list_a_restored_backup(backup, new_home):
    assert command("backup", backup)[0] == 0
    os.environ["BACKLINE_HOME"] = new_home
    assert command("restore", backup)[0] == 0
    return command("list")[1]


def try_everything():
    from backline.definitions import defs
    from backline.registry import open_instance
    from resources.home import open_home

    for name in ("backline", "pipelines", "resources", "schedules", "sensors"):
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if not module.name.endswith(NOT_IMPORTED):
                import_module(module.name)

    def job(name, config):
        with open_instance(open_home()) as instance:
            result = defs.resolve_job_def(name).execute_in_process(
                config, instance, raise_on_error=False
            )
        return "".join(
            event.step_failure_data.error.message for event in result.get_step_failure_events()
        )

    lines = ("task Goal", "task --check", "bug Text", "revise 1 Text", "merge 1")
    lines += ("deploy main", "supervise deploy.toml", "worker")
    jobs = {"submit_task": {"goal": "Goal", "repo": "."}, "report_bug": {"text": "Text"}}
    checks = map(json.loads, command("doctor", "--json")[1].splitlines())
    return {
        "encoding": locale.getencoding(),
        "doctor": [check["name"] for check in checks if check["status"] == "ok"],
        "commands": {line: command(*line.split()) for line in lines},
        "jobs": {name: job(name, config) for name, config in jobs.items()},
        "items": command("list", "--json")[1],
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
