"""The faults. Some strike at a random moment, and some wait for a named point or a request."""

import random
import signal
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import sqlalchemy as sa

from resources.fault_points import Point
from resources.store.database import StoreError
from resources.store.tables import leases
from tests.campaign import machine
from tests.campaign.many.services import WORKERS

# How many of each are in a deck. The cheap ones are most, so that work still gets done.
DECK = {
    "dropped": 40,
    "lost": 40,
    "clock_forward": 11,
    "clock_back": 4,
    "kill_at_point": 24,
    "freeze_at_point": 24,
    "kill_run": 6,
    "freeze_run": 8,
    "freeze_machine": 3,
    "kill_daemon": 2,
    "kill_code_server": 2,
    "kill_run_server": 1,
    "kill_webserver": 1,
    "kill_supervisor": 1,
    "kill_up": 1,
    "kill_machine": 1,
}
WORKERS_DECK = {"kill_worker": 2, "freeze_worker": 3, "redis_restart": 2, "db_restart": 2}
_OF_THE_SUPERVISOR = (Point.REVERT, Point.CUTOVER)
# Often reached or most dangerous, so they come up more often.
_POINTS = (*Point, *[Point.COMMIT] * 5, *[Point.SITE_WRITE] * 2, Point.MODEL_CALL, Point.FILE_WRITE)
_REMOTES = (*["model"] * 7, "site", "site", "speech")
_STALL_SECONDS = 75
_MOST_POINTS_BETWEEN, _LONGEST_PAUSE_SECONDS = 12, 5


class Faults:
    """`alone` is held while people cannot act: their machine is frozen, or the database is down."""

    def __init__(self, home, services, later, report, most):
        self._home, self._services, self._later = home, services, later
        self._report, self._most = report, most
        self._dice = random.Random(f"faults {report.seed}")
        self._armed, self._arming = {}, threading.Lock()
        self._timers = []
        self._points_passed = 0
        self.alone = threading.Lock()
        self.stopped = threading.Event()
        self.at_supervisors_commit = lambda: None

    @property
    def are_over(self):
        return self.stopped.is_set() or self._report.fired.total() >= self._most

    def run(self):
        """Deal the deck until enough have fired, and wait for those that last to end."""
        weights = DECK | (WORKERS_DECK if self._services.has_workers else {})
        deck = []
        while not self.are_over:
            if not deck:
                deck = [name for name, times in weights.items() for _ in range(times)]
                self._dice.shuffle(deck)
            self._strike(deck.pop())
            self._services.restart_the_dead()
            self._let_work_go_on()
        for timer in self._timers:
            timer.join()

    def spoil(self, name, remote):
        """Asked by the servers, on their threads."""
        if is_armed := self._take((name, remote)) is not None:
            self._report.fault(name, place=f"{remote} request")
        return is_armed

    @contextmanager
    def listening(self, address):
        reach = self._reach

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                if line := self.rfile.readline().decode().strip():
                    pid, role, place = line.split(" ", 2)
                    reach(int(pid), role, place)

        with _Server(address, Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield
            server.shutdown()

    def _let_work_go_on(self):
        """Wait until runs have passed some points, so that a slow machine meets no more faults."""
        until = self._points_passed + self._dice.randint(0, _MOST_POINTS_BETWEEN)
        deadline = time.monotonic() + _LONGEST_PAUSE_SECONDS
        while self._points_passed < until and time.monotonic() < deadline and not self.are_over:
            time.sleep(0.05)
        time.sleep(self._dice.uniform(0, 0.3))
        # No work can advance if each of its runs is killed. A kind that hangs still shows.
        while self._report.stall > _STALL_SECONDS and not self.are_over:
            time.sleep(0.2)

    def _strike(self, name):
        dice, services = self._dice, self._services
        match name:
            case "dropped" | "lost":
                self._arm((name, dice.choice(_REMOTES)), name)
            case "kill_at_point" | "freeze_at_point":
                point, side = dice.choice(_POINTS), dice.choice(("before", "after"))
                is_theirs = point in _OF_THE_SUPERVISOR or (
                    point is Point.COMMIT and dice.random() < 0.15
                )
                role = "supervisor" if is_theirs else "run"
                self._arm((role, f"{side} {point}"), (name, self._seconds()))
            case "clock_forward" | "clock_back":
                seconds = dice.choice((-20, -300) if name == "clock_back" else (40, 1000, 8000))
                self._later(seconds=seconds)
                self._report.fault(name, f"{seconds} s")
            case "kill_run":
                self._kill(name, self._some_run())
            case "freeze_run":
                self._freeze(name, self._some_run(), self._seconds())
            case "kill_worker":
                worker = services.tree(dice.choice(WORKERS))
                self._kill(name, dice.choice((worker, worker[:1])))
            case "freeze_worker":
                self._freeze(name, services.tree(dice.choice(WORKERS)), self._seconds())
            case "kill_machine":
                self._kill(name, services.everything())
            case "freeze_machine":
                with self.alone:
                    self._sleep_machine(dice.uniform(1, 6), dice.choice((0, 600)))
            case "redis_restart":
                services.kill_redis()
                self._report.fault(name)
                time.sleep(dice.uniform(0, 4))
                services.start_redis()
            case "db_restart":
                with self.alone:
                    services.postgres.crash()
                    self._report.fault(name)
                    time.sleep(dice.uniform(0, 4))
                    services.postgres.start()
            case _:
                process = services.process(name.removeprefix("kill_").replace("_", " "))
                self._kill(name, [process] if process else [])

    def _seconds(self):
        """Most freezes are short, and some outlast a lease."""
        is_long = self._dice.random() < 0.25
        return self._home.settings.lease_seconds + 8 if is_long else self._dice.uniform(0.5, 3)

    def _arm(self, key, fault):
        """At most three wait at a place, or an item that came by at last would meet them all."""
        with self._arming:
            self._armed[key] = [*self._armed.get(key, ())[-2:], fault]

    def _take(self, key):
        """Those that still wait when the dealing is over fire as the last items end."""
        with self._arming:
            waiting = self._armed.get(key)
            return waiting.pop() if waiting and self._report.unfinished else None

    def _reach(self, pid, role, place):
        self._points_passed += role == "run"
        if (role, place) == ("supervisor", "after commit"):
            self.at_supervisors_commit()
        if fault := self._take((role, place)):
            name, seconds = fault
            with suppress(psutil.NoSuchProcess):
                if name == "kill_at_point":
                    self._kill(name, [psutil.Process(pid)], place)
                else:
                    self._freeze(name, [psutil.Process(pid)], seconds, place)

    def _some_run(self):
        held = sa.select(leases.c.process).where(leases.c.ended_at.is_(None))
        with suppress(StoreError, psutil.NoSuchProcess), self._home.store.read() as tx:
            pids = {process["pid"] for process in tx.scalars(held) if process}
            alive = [each for each in self._services.everything() if each.pid in pids]
            return [random.choice(alive)] if alive else []
        return []

    def _kill(self, name, processes, place=None):
        if pids := [process.pid for process in processes]:
            self._report.hit.update(pids)
            machine.kill(processes)
            time.sleep(0.1)  # For them to be seen as dead.
            self._report.fault(name, pids, place)

    def _freeze(self, name, processes, seconds, place=None):
        if pids := [process.pid for process in processes]:
            self._report.hit.update(pids)
            _signal(processes, signal.SIGSTOP)
            self._report.fault(name, f"{pids} for {seconds:.0f} s", place)
            timer = threading.Timer(seconds, _signal, (processes, signal.SIGCONT))
            timer.start()
            self._timers.append(timer)

    def _sleep_machine(self, seconds, clock_seconds):
        """Stop everything at once. Nothing of it is any item's crash."""
        processes = self._services.everything()
        _signal(processes, signal.SIGSTOP)
        self._report.fault("freeze_machine", f"for {seconds:.0f} s, and {clock_seconds} s pass")
        time.sleep(seconds)
        self._later(seconds=clock_seconds)
        _signal(processes, signal.SIGCONT)


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
