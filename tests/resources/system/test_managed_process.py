"""Child processes, with real signals."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from resources.system.managed_process import ManagedProcess, environment_without_secrets
from tests.support.driver import eventually

# Each prints the id of a grandchild once it is set up.
FAMILY = "sleep 600 & echo $!; wait"
STUBBORN_FAMILY = f"trap '' TERM; {FAMILY}"
PARENT = """
import os, sys
from resources.system.managed_process import ManagedProcess
ManagedProcess(["sh", "-c", sys.argv[1]], env=os.environ, stdout=1, grace_seconds=1)
sys.stdin.read()
"""


def shell(script, **options):
    return ManagedProcess(["sh", "-c", script], env=os.environ, stdout=subprocess.PIPE, **options)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def named_by(process):
    return psutil.Process(int(process.stdout.readline()))


@pytest.mark.parametrize(
    ("script", "ended_by"), [(FAMILY, signal.SIGTERM), (STUBBORN_FAMILY, signal.SIGKILL)]
)
def test_stopping_asks_then_kills_and_leaves_no_process(script, ended_by):
    before = set(psutil.Process().children())

    with shell(script, grace_seconds=1) as child:
        grandchild = named_by(child.process)

    assert child.process.returncode == -ended_by
    assert eventually(lambda: has_ended(grandchild))
    assert set(psutil.Process().children()) <= before


def test_a_child_gets_time_to_tidy_up():
    with shell(f"trap 'sleep 0.2; exit 7' TERM; {FAMILY}", grace_seconds=60) as child:
        named_by(child.process)

    assert child.process.returncode == 7


def test_what_a_finished_child_left_running_is_stopped_too():
    with shell("sleep 600 & echo $!") as child:
        grandchild = named_by(child.process)
        assert child.process.wait() == 0

    assert eventually(lambda: has_ended(grandchild))


def test_it_can_be_stopped_from_several_threads_at_once():
    child = shell(FAMILY)
    named_by(child.process)

    with ThreadPoolExecutor() as pool:
        stops = [pool.submit(child.stop) for _ in range(4)]

    assert [stop.exception() for stop in stops] == [None] * 4
    assert child.process.returncode == -signal.SIGTERM


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, None])
def test_even_a_process_group_that_ignores_sigterm_does_not_outlive_the_parent(number):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT, STUBBORN_FAMILY],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as parent:
        named_by(parent)
        watched = psutil.Process(parent.pid)
        eventually(lambda: len(watched.children()) == 2)  # The child and its guard.
        family = watched.children(recursive=True)
        if number:
            os.killpg(parent.pid, number)
            parent.wait()

    assert eventually(lambda: all(map(has_ended, family)))


def test_secrets_are_left_out_of_a_childs_environment(monkeypatch):
    secrets = {"OPENAI_API_KEY", "hf_token", "BACKLINE_DATABASE_URL", "BACKLINE_WEBHOOK_URL"}
    secrets.add("BACKLINE_BROKER_URL")
    for name in secrets:
        monkeypatch.setenv(name, "hidden")

    environment = environment_without_secrets()

    assert not secrets & environment.keys()
    assert environment["PATH"] == os.environ["PATH"]
