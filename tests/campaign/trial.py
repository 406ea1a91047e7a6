"""One case: give the item, fire its faults, and help it only as the sensors and time would."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from backline.supervisor.serving import stop_service
from resources.home import open_home
from tests.campaign import invariants, machine
from tests.campaign.items import SUBJECTS
from tests.campaign.plan import REPLY_FAULTS, Case, Fault
from tests.campaign.stack import Sight, Stack

# A hang, on however slow a machine.
_PATIENCE_SECONDS = 240
# Each puts the clock forward by 11 minutes. After so many, nothing more is going to happen.
_IDLE_TICKS = 20
# How long PostgreSQL leaves a frozen worker its locks. The clock of the server cannot be shifted.
_FROZEN_LOCK_SECONDS = 5


@dataclass
class Verdict:
    case: Case
    fired: list[Fault] = field(default_factory=list)
    breaches: list[str] = field(default_factory=list)
    asks_a_person: bool = False


class Trial:
    def __init__(self, case, world):
        self._case, self._world = case, world
        self._verdict = Verdict(case)
        self._waiting, self._armed = list(case.faults), []
        self._reached = Counter()
        self._may_repeat = self._idle = self._ticks_left = 0
        self._lasting = self._undo = None
        self._sight = Sight()
        # Any one fault may cost the item a worker. None may cost it two.
        os.environ["BACKLINE_MAX_CRASHES"] = str(len(case.faults) + 1)
        subject = SUBJECTS.get(case.variant) or SUBJECTS[case.kind]
        self._subject = subject(world.folder, case.variant, world.closing, self._spoil)
        self._home, self._stack = open_home(), Stack(world.folder)

    def run(self):
        standing, verdict = machine.descendants(), self._verdict
        try:
            self._subject.give(self._home, self._stack)
            self._stack.start("sensors")
            self._follow(self._is_over)
            self._waiting.clear()
            self._judge()
        finally:
            self._recover()
            self._stack.kill()
            stop_service(self._home.path)  # It is meant to outlive its supervisor.
            self._home.store.close()
        verdict.breaches += [f"a process is left: {each}" for each in machine.left_behind(standing)]
        return verdict

    def _follow(self, is_over):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_over():
            if time.monotonic() > deadline:
                self._verdict.breaches.append(f"it hangs, with workers {self._stack.run_keys}")
                return self._recover()
            for member, said in self._stack.listen():
                hear = self._tick if isinstance(said, Sight) else self._reach
                member.answer(hear(member, said))
        return None

    def _is_over(self):
        is_quiet = not (self._undo or self._stack.run_keys or self._sight.open_runs)
        return is_quiet and (self._sight.is_done or self._idle >= _IDLE_TICKS)

    def _tick(self, _member, sight):
        """Gives the seconds until the next one."""
        self._sight = sight
        self._subject.notice(self._home, sight.state)
        freezes = self._case.database == "postgresql" and self._plans("freeze")
        for launch in sight.launches:
            if launch.run_key not in self._stack.run_keys:
                self._stack.start("worker", launch, freezes and _FROZEN_LOCK_SECONDS)
        if self._undo:
            self._ticks_left -= 1
            if not self._ticks_left:
                self._recover()
        elif self._stack.run_keys or sight.open_runs or not sight.state:
            self._idle = 0
        elif self._subject.can_skip_waits or sight.state.startswith("blocked"):
            self._idle += 1
            self._world.later(minutes=11)
            return 0
        return 0.8 if self._stack.run_keys and not self._undo else 0.25

    def _plans(self, name):
        return any(fault.name == name for fault in self._waiting)

    def _reach(self, member, place):
        """Fire the first fault that is due here. A kill may come while another one lasts."""
        self._reached[place] += self._subject.is_given
        due = (f for f in self._waiting if f.place == place and f.nth <= self._reached[place])
        if (fault := next((f for f in due if self._can_fire(f, member)), None)) is None:
            return
        self._waiting.remove(fault)
        if fault.name in REPLY_FAULTS:
            self._armed.append(fault)
            return
        self._may_repeat += invariants.calls_in_flight(self._home)
        self._verdict.fired.append(fault)
        if undo := self._fire(fault.name, member):
            self._lasting, self._undo, self._ticks_left = fault.name, undo, fault.ticks

    def _can_fire(self, fault, member):
        if self._undo:
            return self._lasting != "db_restart" and fault.name in (
                "kill",
                "kill_all",
                *REPLY_FAULTS,
            )
        return not (fault.name == "freeze" and member.role == "sensors")

    def _fire(self, name, member):
        """Gives what ends the fault, if it lasts."""
        world, pid = self._world, member.process.pid
        match name:
            case "kill":
                return member.kill()
            case "kill_all":
                return self._stack.kill()
            case "freeze":
                os.kill(pid, signal.SIGSTOP)
                world.later(seconds=self._home.settings.lease_seconds + 1)
                return lambda: member.process.is_alive() and os.kill(pid, signal.SIGCONT)
            case "db_restart":
                world.postgres.crash()
                return world.postgres.start
            case "disk_full":
                machine.fill(self._home.path)
                return lambda: machine.empty(self._home.path)
        raise ValueError(name)

    def _recover(self):
        undo, self._undo = self._undo, None
        if undo:
            undo()

    def _spoil(self, name):
        """Asked by the servers, on their threads. A fault counts once a request has met it."""
        for fault in list(self._armed):
            if fault.name == name and _taken(self._armed, fault):
                self._verdict.fired.append(fault)
                return fault
        return None

    def _judge(self):
        verdict, item = self._verdict, invariants.the_item(self._home)
        found = invariants.breaches(
            self._home,
            self._subject,
            item,
            may_repeat=self._may_repeat + sum(fault.name == "lost" for fault in verdict.fired),
        )
        with ThreadPoolExecutor(1) as pool:  # A supervisor has to go on while its port is asked.
            judged = pool.submit(list, found)
            self._follow(judged.done)
        verdict.breaches += judged.result()
        if self._sight.open_runs:
            verdict.breaches.append("a Dagster run stays started")
        verdict.asks_a_person = item["needs_person"] and not verdict.breaches


def _taken(faults, fault):
    try:
        faults.remove(fault)
    except ValueError:
        return False
    return True
