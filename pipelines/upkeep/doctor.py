"""`backline doctor`: check what Backline depends on, and say how to fix each problem."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Literal

from resources.claude_code.environment import environment
from resources.claude_code.process import CannotStart, require_claude
from resources.errors import BacklineError
from resources.frozen import Frozen
from resources.home import open_home
from resources.llm.providers import check_model
from resources.media.ffmpeg import find_ffmpeg
from resources.runtime.history_size import history_bytes
from resources.sandbox import why_unavailable
from resources.settings import Settings, load_settings
from resources.store.damage import SQLITE_FILE, backup_failure, dagster_damage, damage_in
from resources.store.database import Damaged, damaged
from resources.store.schema import stored_revision
from resources.system import disk
from resources.system.managed_process import ManagedProcess, environment_without_secrets
from resources.system.platform import IS_WINDOWS

_LOW_DISK_BYTES = 500 * disk.MEGABYTE
_LARGE_RUNS_BYTES = 200 * disk.MEGABYTE
_TOP_LEVEL_PACKAGES = ("pipelines", "resources", "schedules", "sensors")


class Diagnosis(Frozen):
    """The result of one check. A problem that does not stop songs is only a warning."""

    name: str
    status: Literal["ok", "warning", "failed"]
    found: str
    fix: str | None = None


def examine() -> Iterator[Diagnosis]:
    """Run every check. None makes a paid call, and a failed one does not stop the others."""
    try:
        settings = load_settings()
    except BacklineError as error:
        fix = "Correct the setting."
        yield Diagnosis(name="settings", status="failed", found=str(error), fix=fix)
    else:
        yield (home := _home(settings))
        if home.status == "ok":
            yield _database()
            if failure := backup_failure(settings.home):
                fix = "This warning stays until a backup succeeds."
                yield Diagnosis(name="backup", status="warning", found=failure, fix=fix)
            yield _disk(settings)
            yield from _run_history(settings)
        status, found, advice = check_model(settings)
        yield Diagnosis(name="model", status=status, found=found, fix=advice)
        uses_claude = settings.agent == "claude" or "claude_command" in settings.model_fields_set
        if uses_claude and not IS_WINDOWS:
            yield _claude(settings)
    fix = "Streams need it. Install ffmpeg, or Backline's 'streams' extra, which includes one."
    yield _program("ffmpeg", find_ffmpeg(), "-version", fix)
    if not IS_WINDOWS:
        fix = "Coding tasks need it. Install it: apt install git"
        yield _program("git", shutil.which("git"), "--version", fix)
        yield _sandbox()
    yield _packages()


def _home(settings: Settings) -> Diagnosis:
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.home).close()
    except OSError as error:
        found = f"{settings.home} cannot be written to: {error.strerror}."
        fix = "Set BACKLINE_HOME to a folder that you can write to."
        return Diagnosis(name="home", status="failed", found=found, fix=fix)
    return Diagnosis(name="home", status="ok", found=str(settings.home))


def _database() -> Diagnosis:
    try:
        home = open_home()
        with (store := home.store).read() as tx:
            revision, is_sqlite = stored_revision(tx), tx.dialect.name == "sqlite"
        if is_sqlite and (fault := damage_in(home.path / SQLITE_FILE, thorough=True)):
            raise damaged(home.path, f"is damaged: {fault}")
        if is_sqlite and (found := dagster_damage(home.path)):
            raise Damaged(*found)
    except Damaged as error:
        return Diagnosis(name="database", status="failed", found=error.fault, fix=error.remedy)
    except BacklineError as error:
        fix = "Check BACKLINE_DATABASE_URL and its server, or `backline restore` a backup."
        return Diagnosis(name="database", status="failed", found=str(error), fix=fix)
    return Diagnosis(name="database", status="ok", found=f"{store.name}, schema {revision}")


def _disk(settings: Settings) -> Diagnosis:
    free = disk.free_bytes(settings.home)
    found = f"{free // disk.MEGABYTE:,} MB free"
    if free >= _LOW_DISK_BYTES:
        return Diagnosis(name="disk", status="ok", found=found)
    fix = "Free some space, or lower BACKLINE_LOG_MB."
    full = free < disk.LEAST_BYTES
    return Diagnosis(name="disk", status="failed" if full else "warning", found=found, fix=fix)


def _run_history(settings: Settings) -> Iterator[Diagnosis]:
    """Suggest pruning once Dagster's runs and events are large."""
    with suppress(BacklineError):  # The check of the database says what is wrong.
        if settings.run_days is None and (size := history_bytes(open_home())) > _LARGE_RUNS_BYTES:
            found = f"Dagster's runs and events take {size // disk.MEGABYTE:,} MB, and only grow."
            fix = "Set BACKLINE_RUN_DAYS, such as to 30. Results and history stay."
            yield Diagnosis(name="runs", status="warning", found=found, fix=fix)


def _program(name: str, path: str | None, version_flag: str, fix: str) -> Diagnosis:
    if path:
        with (
            suppress(OSError, subprocess.TimeoutExpired),
            ManagedProcess([path, version_flag], env=environment_without_secrets()) as child,
        ):
            if child.process.wait(10) == 0:
                return Diagnosis(name=name, status="ok", found=path)
    return Diagnosis(name=name, status="warning", found=f"There is no working {name}.", fix=fix)


def _sandbox() -> Diagnosis:
    if cause := why_unavailable():
        fix = "Coding tasks need it, unless you pass --no-sandbox. Songs and streams do not."
        return Diagnosis(name="sandbox", status="warning", found=cause, fix=fix)
    return Diagnosis(name="sandbox", status="ok", found="bubblewrap")


def _claude(settings: Settings) -> Diagnosis:
    """Check that Claude Code starts, and has a login in the environment that tasks give it."""

    def ask(*arguments: str) -> str:
        command = [str(require_claude(settings)), *arguments]
        with tempfile.TemporaryFile() as output:
            quiet = subprocess.DEVNULL
            with ManagedProcess(command, env=environment(), stdout=output, stderr=quiet) as child:
                child.wait(20)
            output.seek(0)
            return output.read().decode(errors="replace").strip()

    try:
        version, login = ask("--version"), json.loads(ask("auth", "status"))
        method = login["loggedIn"] and login["authMethod"]
    except (CannotStart, OSError, ValueError, LookupError, TypeError):
        found = f"There is no working Claude Code at {settings.claude_command!r}."
        fix = "Install or update it, or set BACKLINE_CLAUDE_COMMAND to the program's path."
        return Diagnosis(name="claude", status="warning", found=found, fix=fix)
    if not method:
        fix = "Start `claude` and log in. A key is passed on only with a gateway's address."
        found = f"{version} is not logged in."
        return Diagnosis(name="claude", status="warning", found=found, fix=fix)
    found = f"{version}, logged in with {method}. It uses Backline's sandbox, so needs no socat."
    return Diagnosis(name="claude", status="ok", found=found)


def _packages() -> Diagnosis:
    """Warn if another package in this environment has one of our top-level names."""
    ours, environment = Path(__file__).resolve().parents[2], Path(sys.prefix).resolve()
    folders = {Path(each).resolve() for each in sys.path} | {environment.parent}
    if (active := os.environ.get("VIRTUAL_ENV")) and Path(active).resolve() == environment:
        folders.add(Path.cwd())
    owners, clashes = packages_distributions(), []
    for name in _TOP_LEVEL_PACKAGES:
        clashes += [f"{name} of {owner}" for owner in owners.get(name, []) if owner != "backline"]
        for path in sorted(folder / name for folder in folders - {ours}):
            if any(path.glob("*.py")) or os.access(path.with_suffix(".py"), os.F_OK):
                clashes.append(str(path))
    if not clashes:
        return Diagnosis(name="packages", status="ok", found=str(ours))
    found = f"Backline's top-level packages shadow, or are shadowed by: {', '.join(clashes)}."
    fix = "Uninstall Backline from this environment, and use `uv tool install` or `pipx install`."
    return Diagnosis(name="packages", status="warning", found=found, fix=fix)
