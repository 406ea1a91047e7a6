"""What a service manager would run: `up`, the supervisor, and PostgreSQL, Redis and two workers."""

import os
from contextlib import ExitStack, closing, suppress

import psutil

from tests.campaign import machine
from tests.campaign.database_server import DatabaseServer
from tests.support.driver import Backline, eventually
from tests.support.postgres import free_port, own_server
from tests.support.redis_server import redis_server

WORKERS = ("near worker", "far worker")
# The far worker passes for another machine, and transcribes with the local Whisper.
_FAR = {"CAMPAIGN_HOST": "far", "BACKLINE_WHISPER_URL": ""}
_READY = {"up": "is up at", "supervisor": "Supervising"} | dict.fromkeys(WORKERS, "is ready")
_CHILDREN = {
    "code server": "grpc",
    "daemon": "run",
    "run server": "backline.server.runs",
    "webserver": "backline.server.webserver",
}


class Services:
    def __init__(self, folder, database, ending):
        self.has_workers = database == "postgresql"
        self.port = free_port()
        self._commands, self._processes = {}, {}
        # Each that had started and then ended though nothing killed it, with its last words.
        self.own_exits = []
        if self.has_workers:
            os.environ["BACKLINE_DATABASE_URL"] = url = ending.enter_context(own_server())
            self.postgres = DatabaseServer(url)
            self._redis, self._redis_port = ending.enter_context(ExitStack()), free_port()
            os.environ["BACKLINE_BROKER_URL"] = self.start_redis()
        self._backline = ending.enter_context(closing(Backline(folder)))

    def start(self, deploy_config):
        self._commands = {
            "up": ("up", "--port", self.port, "--console-port", 0),
            "supervisor": ("supervise", deploy_config),
            **dict.fromkeys(WORKERS if self.has_workers else (), ("worker", "--concurrency", 2)),
        }
        for name in self._commands:
            self._start(name)
        self.restart_the_dead()
        eventually(lambda: _READY["supervisor"] in self._processes["supervisor"].printed, 300, 0.5)

    def restart_the_dead(self):
        """Start again what has ended, and wait until `up` serves."""

        def is_up():
            for name, process in list(self._processes.items()):
                if (code := process.poll()) is not None:
                    if code >= 0 and _READY[name] in process.printed:
                        self.own_exits.append((name, process.printed[-200:]))
                    self._start(name)
            return _READY["up"] in self._processes["up"].printed

        eventually(is_up, 300, 0.5)

    def stop(self):
        for process in self._processes.values():
            process.terminate()
        self._backline.close()

    def process(self, name):
        """The running process of a service, or of a child of `up`."""
        with suppress(psutil.Error):
            if name not in _CHILDREN:
                process = self._processes[name]
                return psutil.Process(process.pid) if process.poll() is None else None
            children = psutil.Process(self._processes["up"].pid).children()
            return next((each for each in children if _CHILDREN[name] in each.cmdline()), None)
        return None

    def tree(self, name):
        with suppress(psutil.Error):
            if process := self.process(name):
                return [process, *process.children(recursive=True)]
        return []

    def everything(self):
        """Every process but the database's and Redis's."""
        return machine.descendants() - self.standing()

    def standing(self):
        """Redis, and the guard that ends it when this process dies."""
        if (redis := self._redis_process()) is None:
            return set()
        children = psutil.Process().children()
        commands = {each: each.as_dict(["cmdline"], [])["cmdline"] or [] for each in children}
        return {redis, *(each for each in children if str(redis.pid) in commands[each][-2:])}

    def start_redis(self):
        return self._redis.enter_context(redis_server(self._redis_port))

    def kill_redis(self):
        self._redis_process().kill()
        self._redis.close()

    def _redis_process(self):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.name() == "redis-server":
                    return child
        return None

    def _start(self, name):
        own = _FAR if name == "far worker" else {}
        # Without what this process has set for its own Dagster instance, which a user lacks.
        given = {key: value for key, value in os.environ.items() if "DAGSTER_" not in key}
        env = given | own | {"DAGSTER_DISABLE_TELEMETRY": "1"}
        self._processes[name] = self._backline.start(*self._commands[name], env=env)
