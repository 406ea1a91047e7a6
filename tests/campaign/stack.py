"""The processes of a case. Each stops at every fault point until the campaign lets it go on."""

import multiprocessing
import os
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait

from tests.support.fakes import shifted_clock

_ROLES = "tests.campaign.roles"
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([_ROLES])


@dataclass(frozen=True)
class Launch:
    run_key: str
    job: str
    item_id: str
    tags: dict


@dataclass(frozen=True)
class Sight:
    """What one tick of the sensors saw. A failed tick has no `state`."""

    launches: tuple[Launch, ...] = ()
    open_runs: int = 0
    state: str | None = None
    is_done: bool = False


class Member:
    def __init__(self, folder, role, *arguments):
        self.role, self.arguments = role, arguments
        self.line, theirs = _forks.Pipe()
        self.process = _forks.Process(
            target=_play, args=(folder, dict(os.environ), theirs, role, arguments), daemon=True
        )
        self.process.start()
        theirs.close()

    def answer(self, word=None):
        with suppress(OSError):
            self.line.send(word)

    def kill(self):
        self.process.kill()
        self.process.join()


class Stack:
    """A service manager: it starts again whatever dies, except a worker."""

    def __init__(self, folder):
        self._folder = folder
        self._members = []

    def start(self, role, *arguments):
        self._members.append(Member(self._folder, role, *arguments))

    @property
    def run_keys(self):
        """Of the workers that have not ended."""
        return {each.arguments[0].run_key for each in self._members if each.role == "worker"}

    def listen(self):
        """Yield each member that waits for an answer, with what it said."""
        ready = wait([member.line for member in self._members], timeout=1)
        for member in [each for each in self._members if each.line in ready]:
            try:
                said = member.line.recv()
            except (EOFError, OSError):
                self._bury(member)
            else:
                if member.process.is_alive():
                    yield member, said

    def kill(self):
        for member in self._members:
            member.process.kill()
        for member in self._members:
            member.process.join()

    def _bury(self, member):
        member.process.join()
        member.line.close()
        self._members.remove(member)
        if member.role != "worker":
            self.start(member.role, *member.arguments)


def _play(folder, environment, line, role, arguments):
    os.environ.clear()
    os.environ.update(environment)
    os.set_inheritable(line.fileno(), False)
    log = os.open(folder / f"{role}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
        stream.reconfigure(line_buffering=True)
    shifted_clock.follow(folder / "clock" / "seconds")
    turn = threading.Lock()

    def ask(said):
        with turn:
            line.send(said)
            return line.recv()

    getattr(sys.modules[_ROLES], role)(ask, *arguments)
