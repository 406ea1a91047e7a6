"""Load a Whisper model by name, through a cache of converted models."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import filelock
import platformdirs

from resources.digest import digest
from resources.errors import WorkError
from resources.progress import ProgressCallback, ignore_progress
from resources.speech.sources import Source
from resources.speech.whisper import Whisper
from resources.speech.windows import POLL_SECONDS, run_with_progress
from resources.system.files import flush_to_disk, replace, safe_name
from resources.system.managed_process import ManagedProcess, environment_without_secrets
from resources.text import printable


def load_model(source: Source, on_progress: ProgressCallback) -> Whisper:
    folder = folder_of(source, on_progress)
    return run_with_progress(partial(Whisper, printable(str(source)), folder), on_progress)


def folder_of(source: Source, on_progress: ProgressCallback = ignore_progress) -> Path:
    """The model in CTranslate2's form, fetched and converted on first use."""
    with _translate_os_errors():
        if isinstance(source, Path) and (source / "model.bin").exists():
            return source
        cache = platformdirs.user_cache_path("backline", appauthor=False)
        target = cache / "whisper" / _cache_name(source)
        if target.exists():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
    with _model_lock(target, on_progress):
        if not target.exists():
            _prepare(source, target, on_progress)
    return target


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    """Convert `OSError` to `WorkError`. Do not wrap `on_progress`, whose errors must propagate."""
    try:
        yield
    except OSError as error:
        message = f"The Whisper model cannot be prepared: {printable(str(error))}"
        raise WorkError("model_not_prepared", message) from None


def _cache_name(source: Source) -> str:
    if isinstance(source, str):
        return f"{safe_name(source)}-{digest(source)}"
    # New weights in the same folder are a new model.
    files = [(file.name, file.stat().st_mtime_ns) for file in sorted(source.glob("*.safetensors"))]
    return f"{safe_name(source.name)}-{digest(str(source.resolve()), files)}"


@contextmanager
def _model_lock(target: Path, on_progress: ProgressCallback) -> Iterator[None]:
    """Hold the model's file lock, waiting for any other thread or process that has it."""
    lock = filelock.FileLock(f"{target}.lock")
    while not lock.is_locked:
        on_progress(0)
        with _translate_os_errors(), suppress(filelock.Timeout):
            lock.acquire(timeout=POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def _prepare(source: Source, target: Path, on_progress: ProgressCallback) -> None:
    """Build beside `target` and rename, so that a cached model is always complete."""
    beside = target.with_name(f".{target.name}.part")
    shutil.rmtree(beside, ignore_errors=True)  # What a killed process left.
    with _translate_os_errors():
        beside.mkdir()
    try:
        _run_preparation(source, beside, on_progress)
        with _translate_os_errors():
            for file in beside.iterdir():
                flush_to_disk(file)
            replace(beside, target)
    finally:
        shutil.rmtree(beside, ignore_errors=True)


def _run_preparation(source: Source, target: Path, on_progress: ProgressCallback) -> None:
    kind = "folder" if isinstance(source, Path) else "hub"
    command = [sys.executable, "-P", "-m", "resources.speech.prepare"]
    command += [kind, str(source), str(target)]
    # A private model needs the hub's token.
    env = environment_without_secrets() | {
        name: value for name, value in os.environ.items() if name.startswith("HF_")
    }
    with (
        tempfile.TemporaryFile() as report,
        ManagedProcess(
            command, env=env, stdout=report, stderr=subprocess.DEVNULL, grace_seconds=1
        ) as child,
    ):
        while child.process.returncode is None:
            on_progress(0)
            child.wait(POLL_SECONDS)
        if child.process.returncode:
            report.seek(0)
            raise _failure(report.read(), source, child.process.returncode)


def _failure(report: bytes, source: Source, status: int) -> WorkError:
    try:
        error = json.loads(report.splitlines()[-1])
    except (IndexError, ValueError):
        return WorkError(
            "model_not_prepared",
            f"Preparing the Whisper model {printable(str(source))} ended with status {status}. "
            "The machine may have run out of memory.",
            retryable=True,
        )
    return WorkError(error["reason"], printable(error["message"]), retryable=error["retryable"])
