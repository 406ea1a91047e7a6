"""`backline up`: Dagster's servers and daemon, the run server and the console, kept running."""

import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from logging.handlers import RotatingFileHandler
from threading import Event, Thread

import uvicorn
import yaml
from filelock import FileLock, Timeout

from backline import registry
from backline.server.alerts import Alerts
from backline.server.backup_watch import BackupWatch
from backline.server.children import Child
from backline.server.good_settings import GoodSettings
from backline.server.health import HTTP2_GREETING, WEBSERVER_GREETING, replies
from backline.server.middleware import guarded
from backline.server.ports import LOOPBACK, Ports, console_listener, dagster_url, free_port, url_of
from pipelines.upkeep.notifying import notify
from resources.errors import BacklineError, Refused
from resources.home import Home, Urls
from resources.llm.local.sharing import share_servers
from resources.runtime import (
    DAEMON_MODULE,
    DEFINITIONS_MODULE,
    LOCATION,
    RELEASE_FOLDER,
    run_server,
)
from resources.runtime.instance_config import write_config
from resources.store.damage import dagster_damage
from resources.store.database import Damaged
from resources.store.leases import kill_frozen_workers
from resources.system.disk import MEGABYTE
from resources.system.files import write_or_explain
from resources.system.platform import IS_WINDOWS, use_standard_media_types
from resources.text import excerpt

_START_SECONDS = 180
# Long enough for a worker to save the replies that are nearly here and free its item.
_WORKERS_STOP_SECONDS = 10
_HOLD_RUNS = ("run server", "code server")
# The daemon and the webserver hold no work, but would wait for a sensor's tick or a client.
_STOP_SECONDS = 2
_ALERT_SECONDS = _UNLOCK_SECONDS = 2
# A lyric file at its limit, with the form around it.
_MAX_BODY_BYTES = 6 * 1024 * 1024
_CONSOLE_STOP_SECONDS = 1


def run_stack(home: Home, ports: Ports, interrupted: Event, say: Callable[[str], None]) -> None:
    """Run the servers until `interrupted` is set, then stop them all."""
    alerts = Alerts(home, say)
    with (
        _lock_home(home) as record_address,
        console_listener(home, ports) as listener,
        GoodSettings(home.path, alerts) as settings,
    ):
        if not home.settings.database_url and (found := dagster_damage(home.path)):
            raise Damaged(*found)
        for mistake in registry.mistakes_in(home.settings):  # They stop only the work they concern.
            say(f"Warning: {mistake}")
        port = free_port(ports.dagster)
        record_address(address := f"http://{LOOPBACK}:{port}")
        urls = Urls(dagster=dagster_url(home, port), console=url_of(listener, for_links=True))
        if not home.settings.candidate:
            home.save_urls(urls)
        stack = _Stack(home, interrupted)
        try:
            stack.start(port)
            with serving_console(home, listener, urls.dagster, alerts.current):
                if not interrupted.is_set():
                    say(f"The console is at {url_of(listener)}")
                    say(f"Backline is up at {address}")
                    say(f"Its inbox is {home.inbox}. Ctrl-C stops everything.")
                stack.keep_running(settings, alerts, say)
        finally:
            stack.stop()


class _Stack:
    """The child processes. The daemon and the webserver share one code server."""

    def __init__(self, home: Home, interrupted: Event) -> None:
        self._home = home
        self._interrupted = interrupted
        self._children: list[Child] = []
        self._local_models = share_servers()
        self._log_path = home.dagster / "services.log"
        self._log = RotatingFileHandler(
            self._log_path, maxBytes=2 * MEGABYTE, backupCount=1, encoding="utf-8", delay=True
        )

    def start(self, port: int) -> None:
        home, code_port = self._home, free_port()
        write_config(home, registry.run_limits(home))  # This process never loads Dagster.
        for inbox in (kind.inbox for kind in registry.kinds() if kind.inbox):
            (home.inbox / inbox.name).mkdir(parents=True, exist_ok=True)
        notify(home, registry.kinds(), seconds=0)
        workspace = home.dagster / "workspace.yaml"
        server = {"host": LOOPBACK, "port": code_port, "location_name": LOCATION}
        content = yaml.safe_dump({"load_from": [{"grpc_server": server}]})
        write_or_explain(workspace, content.encode())

        # Named, because Dagster drops the first entry of `sys.path`, which may be this release.
        code = ("-m", DEFINITIONS_MODULE, "--location-name", LOCATION, "-d", RELEASE_FOLDER)
        listen = ("--host", LOOPBACK, "--port", str(code_port))
        code_server = self._start(
            "code server",
            _dagster("dagster", "api", "grpc", *listen, *code),
            partial(replies, code_port, HTTP2_GREETING),
        )
        webserver = self._start(
            "webserver",
            _python("backline.server.webserver", LOOPBACK, str(port), str(workspace)),
            partial(replies, port, WEBSERVER_GREETING),
            stdin=subprocess.PIPE,
        )
        assert webserver.running.process.stdin
        with webserver.running.process.stdin:
            self._wait_for(code_server, code_port)
        self._wait_for(webserver, port)
        # Last, since clients wait for the webserver. Without it, nothing runs the queue.
        if not (home.settings.candidate or self._interrupted.is_set()):
            if not IS_WINDOWS:  # It forks. Without it, the code server starts the runs.
                command = _python("backline.server.runs", str(home.dagster))
                self._start("run server", command, partial(run_server.is_alive, home.dagster))
            # Dagster ends a daemon one of whose threads hangs.
            self._start("daemon", _dagster(DAEMON_MODULE, "run", "-w", str(workspace)))

    def keep_running(
        self, settings: GoodSettings, alerts: Alerts, say: Callable[[str], None]
    ) -> None:
        """Watch each child on a thread of its own, so that one that is down delays no other."""

        def send_alerts() -> None:
            backups = BackupWatch(self._home)
            while not self._interrupted.wait(_ALERT_SECONDS):
                backups.check()
                alerts.send()

        def unlock_sqlite() -> None:
            # For Dagster's files: unlike the store, its daemon and runs only wait for a lock.
            while not self._interrupted.wait(_UNLOCK_SECONDS):
                with suppress(BacklineError, OSError, sqlite3.Error):  # The sensors report those.
                    kill_frozen_workers(self._home.store, self._home.path)

        Thread(target=send_alerts, name="alerts", daemon=True).start()
        if not self._home.settings.database_url:
            Thread(target=unlock_sqlite, name="unlock", daemon=True).start()
        with ThreadPoolExecutor(len(self._children)) as threads:
            watches = [
                threads.submit(child.keep_running, self._interrupted, alerts, say)
                for child in self._children
            ]
            try:
                while not self._interrupted.wait(1):
                    settings.check()
                    for ended in filter(Future.done, watches):
                        ended.result()
            finally:
                self._interrupted.set()

    def stop(self) -> None:
        with ThreadPoolExecutor() as together:
            list(together.map(lambda child: child.running.stop(), self._children))
        self._log.close()

    def _start(
        self,
        name: str,
        command: Sequence[str],
        answers: Callable[[], bool] = lambda: True,
        stdin: int = subprocess.DEVNULL,
    ) -> Child:
        grace = _WORKERS_STOP_SECONDS if name in _HOLD_RUNS else _STOP_SECONDS
        env = self._home.own_environment() | self._local_models
        # Not in the user's folder, where a `resources` package could shadow ours.
        child = Child(name, command, env, self._home.dagster, self._log, grace, answers)
        child.is_outlived = name == "run server"  # Its runs are forks that need it no more.
        child.start(stdin)
        self._children.append(child)
        return child

    def _wait_for(self, child: Child, port: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._interrupted.wait(0.1):
            with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
                return
            if child.running.process.poll() is not None or time.monotonic() > deadline:
                said = excerpt(child.last_line)
                raise BacklineError(f"The {child.name} did not start. See {self._log_path}. {said}")


@contextmanager
def _lock_home(home: Home) -> Iterator[Callable[[str], None]]:
    """Lock the home against a second `up`. The system frees the lock when its process dies."""
    lock, note = FileLock(home.path / "up.lock", timeout=0), home.path / "up.txt"
    try:
        lock.acquire()
    except Timeout:
        where = f" ({note.read_text('utf-8')})" if note.exists() else ""
        raise Refused(f"`backline up` is already running on the home {home.path}{where}.") from None
    try:
        yield lambda address: write_or_explain(note, f"{address}, process {os.getpid()}".encode())
    finally:
        note.unlink(missing_ok=True)
        lock.release()


def _python(module: str, *arguments: str) -> tuple[str, ...]:
    return sys.executable, "-P", "-m", module, *arguments


def _dagster(module: str, *arguments: str) -> tuple[str, ...]:
    return _python("backline.server.dagster_program", module, *arguments, "--log-level", "warning")


@contextmanager
def serving_console(
    home: Home, listener: socket.socket, dagster_url: str, alerts: Callable[[], list[str]] = list
) -> Iterator[None]:
    from backline.console.app import create_app
    from backline.console.languages import ChooseLanguage

    use_standard_media_types()
    secret = home.settings.console_token
    token = secret.get_secret_value() if secret else None
    app = create_app(home, dagster_url, alerts)
    uploads = {form.path: form.upload_bytes for form in app.state.forms}
    checked = guarded(app, token=token, max_body_bytes=_MAX_BODY_BYTES, upload_bytes=uploads)
    config = uvicorn.Config(
        ChooseLanguage(checked, app.state.languages),  # For the sign-in page and the refusals.
        # The default loop of Windows prints a traceback whenever a browser drops a connection.
        loop="asyncio:SelectorEventLoop",
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_CONSOLE_STOP_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), name="console", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _CONSOLE_STOP_SECONDS)
