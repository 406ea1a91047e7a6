"""A child of `up` is started again for as long as it takes, and a person is told."""

import signal
import sys
from contextlib import closing, contextmanager
from logging.handlers import RotatingFileHandler
from threading import Event, Thread

import psutil

from backline.server.alerts import Alerts
from backline.server.children import Child, Patience
from tests.support.driver import eventually

QUICK = Patience(
    check_seconds=0.02, checks_to_answer=3, first_pause_seconds=0.001, steady_seconds=1
)


@contextmanager
def kept_running(home, answers=lambda: True, first="", **options):
    said, stopping = [], Event()
    alerts = Alerts(home, said.append)
    with closing(RotatingFileHandler(home.path / "services.log", encoding="utf-8")) as log:
        command = [sys.executable, "-S", "-c", f"{first}\nimport time; time.sleep(600)"]
        child = Child("daemon", command, {}, home.path, log, 1, answers, QUICK, **options)
        child.start()
        thread = Thread(target=child.keep_running, args=(stopping, alerts, said.append))
        thread.start()
        try:
            yield child, alerts, said
        finally:
            stopping.set()
            thread.join()
            child.running.stop()


def replaced_after(child, number):
    old = child.running
    old.process.send_signal(number)
    eventually(lambda: child.running is not old, every=0.01)
    assert old.process.poll() is not None


def test_a_child_that_keeps_dying_is_started_again_and_reported_once(home):
    with kept_running(home) as (child, alerts, said):
        for _ in range(8):
            replaced_after(child, signal.SIGKILL)
        assert ["keeps stopping" in alert for alert in alerts.current()] == [True]
        eventually(lambda: not alerts.current())

    assert sum("keeps stopping" in line for line in said) == 1
    assert said[-1] == "The daemon is running steadily again."


def test_a_run_outlives_its_run_server_but_not_up(home):
    with kept_running(home, first="import os; os.fork()", is_outlived=True) as (child, _, _):
        (run,) = eventually(psutil.Process(child.running.process.pid).children)
        replaced_after(child, signal.SIGKILL)
        assert run.status() != psutil.STATUS_ZOMBIE

    eventually(lambda: not run.is_running() or run.status() == psutil.STATUS_ZOMBIE)


def test_a_suspended_child_is_replaced(home):
    with kept_running(home) as (child, alerts, said):
        replaced_after(child, signal.SIGSTOP)

    assert said[0].startswith("The daemon froze")
    assert alerts.current() == []


def test_a_child_that_runs_but_does_not_answer_is_replaced(home):
    answers = iter([False, False, False, False, True, False, False, False])
    with kept_running(home, lambda: next(answers, True)) as (child, _, said):
        first = child.running
        eventually(lambda: child.running is not first)

    assert (len(said), next(answers, None)) == (1, None)
