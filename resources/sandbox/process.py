"""Run one command under bubblewrap or alone, with a time limit, and kill all that it started."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

from resources.errors import WorkError
from resources.frozen import Frozen
from resources.llm.errors import CallAborted
from resources.sandbox.limits import LimitMonitor, descendants
from resources.system.managed_process import ManagedProcess

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # Colours and cursor movement.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
POLL_SECONDS = 0.05
_MARK = "BACKLINE_COMMAND"
_STARTED = "[started]"
# The printed marker distinguishes a failed sandbox from a failed command. In bubblewrap this shell
# is process 1, so every other process dies with it.
_LAUNCHER = f'printf "{_STARTED}"; ulimit -c 0; "$0" -c "$1"; exit $?'
_KILLED = 128 + 9
_STACK_DUMP_SECONDS = 2
_MAX_COMMAND_BYTES = 120_000  # Linux takes 128 kB in one argument.
SYSTEM = tuple(
    Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")
)
TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
_NODE_CACHE = re.compile(r"\.(cache|tmp|vite.*)")
# Listed one by one, because root could read every secret in /etc.
_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "localtime"),
    *("timezone", "os-release", "debian_version", "mime.types", "protocols", "services", "fonts"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "python3*", "java*"),
)
_ETC_FOR_NETWORK = ("resolv.conf", "host.conf", "gai.conf")
_SETTINGS_IN_SYSTEM = tuple(
    Path(prefix, name) for prefix in ("/usr", "/usr/local") for name in ("etc/npmrc", "pip.conf")
)
_ISOLATION_FLAGS = (
    *("--unshare-all", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1"),
)


class CommandResult(Frozen):
    """A finished command. `exit_code` is None if it timed out."""

    exit_code: int | None
    output: str
    seconds: float
    over_limit: str | None = None  # The limit on memory, processes or disk that ended it.


class Output:
    """Keeps the first and the last `half` bytes of all that it is given."""

    def __init__(self, half: int = 500_000) -> None:
        self._half = half
        self._kept = bytearray()
        self._left_out = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._left_out += excess

    def text(self) -> str:
        if not self._left_out:
            return _plain(self._kept)
        head, tail = self._kept[: self._half], self._kept[self._half :]
        return f"{_plain(head)}\n[{self._left_out:,} bytes left out]\n{_plain(tail)}"


def _plain(raw: bytearray) -> str:
    text = raw.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return _ESCAPES.sub("", text)


def failure(cause: str) -> WorkError:
    return WorkError("sandbox_failed", f"The sandbox could not run the command: {cause}")


def supervise(
    wrapper: Sequence[str],
    command: str,
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    stopping: Callable[[], bool],
    monitor: LimitMonitor | None = None,
) -> CommandResult:
    """Run a shell command under `wrapper`. Nothing that it started is left afterwards."""
    script = command.encode(errors="replace")
    if b"\0" in script or len(script) > _MAX_COMMAND_BYTES:
        refusal = f"A command must be under {_MAX_COMMAND_BYTES:,} bytes and hold no NUL character."
        return CommandResult(exit_code=126, output=refusal, seconds=0)
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    line = [*wrapper, "/bin/sh", "-c", _LAUNCHER, shell, script.decode()]
    mark, output, began = uuid.uuid4().hex, Output(), time.monotonic()
    child = ManagedProcess(
        line, env={**env, _MARK: mark}, cwd=folder, stdout=subprocess.PIPE, grace_seconds=0
    )
    assert child.process.stdout
    over_limit = None
    with child, child.process.stdout as pipe:
        try:
            while (code := child.process.poll()) is None and time.monotonic() < began + seconds:
                if stopping():
                    raise CallAborted
                if over_limit := monitor and monitor.exceeded(child.process.pid):
                    break
                if not _read(pipe.fileno(), output, POLL_SECONDS):
                    child.wait(0.005)
            if code is None and not over_limit:
                _dump_python_stacks(child.process.pid, pipe.fileno(), output)
        finally:
            _kill_tree(child.process, None if wrapper else mark)
        _read(pipe.fileno(), output, 0)
    elapsed = time.monotonic() - began
    startup_output, started, text = output.text().partition(_STARTED)
    if code is not None and not started:
        raise failure(startup_output.strip() or f"it ended with status {code}.")
    if code is not None and code < 0 and wrapper:
        raise failure(f"signal {-code} ended it from outside.")
    if over_limit := over_limit or (monitor and monitor.exceeded_at_exit()):
        code, text = _KILLED, f"{text}\nThe command was stopped. {over_limit}\n"
    return CommandResult(exit_code=code, output=text, seconds=elapsed, over_limit=over_limit)


def _dump_python_stacks(pid: int, pipe: int, output: Output) -> None:
    """Abort each Python process, whose fault handler then prints where it hangs."""
    aborted = []
    for process in descendants(pid):
        with suppress(psutil.Error):
            if Path(process.exe()).name.startswith("python"):
                process.send_signal(signal.SIGABRT)
                aborted.append(process)
    deadline = time.monotonic() + _STACK_DUMP_SECONDS
    while any(each.is_running() for each in aborted) and time.monotonic() < deadline:
        _read(pipe, output, POLL_SECONDS)


def _read(pipe: int, output: Output, seconds: float) -> bool:
    """Read what the pipe holds. Return whether there was anything."""
    waiting = select.poll()
    waiting.register(pipe, select.POLLIN)
    chunk = os.read(pipe, 1 << 20) if waiting.poll(seconds * 1000) else b""
    output.add(chunk)
    return bool(chunk)


def _kill_tree(process: subprocess.Popen[bytes], mark: str | None) -> None:
    """Kill the tree. Without a namespace, a detached child is found by the `mark` it inherited."""
    tree = descendants(process.pid) if process.poll() is None else []
    if mark:
        tree += [each for each in psutil.process_iter() if _mark_of(each) == mark]
    for each in tree:
        with suppress(psutil.Error):
            each.kill()
    if tree:
        # Bubblewrap ends by itself once its namespace is empty.
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


def _mark_of(process: psutil.Process) -> str | None:
    with suppress(psutil.Error, OSError):
        return process.environ().get(_MARK)
    return None


@dataclass(frozen=True)
class Mount:
    """A bubblewrap mount option. `at` is the path inside the sandbox."""

    how: Literal["ro-bind", "ro-bind-try", "bind", "dev-bind", "symlink", "tmpfs", "tmp-overlay"]
    at: Path
    source: Path | None = None

    @property
    def arguments(self) -> list[str]:
        if self.how == "tmp-overlay":
            return ["--overlay-src", str(self.source), "--tmp-overlay", str(self.at)]
        return [f"--{self.how}", *([str(self.source)] if self.source else []), str(self.at)]


def writable_view(source: Path, at: Path) -> Iterator[Mount]:
    """Show a folder so that a command's writes last only while it runs, and never reach `source`.

    Without overlays it is read-only, except for the caches at the top of a `node_modules`.
    """
    if can_overlay(source):
        yield Mount("tmp-overlay", at, source)
    elif at.name == "node_modules":
        yield Mount("tmpfs", at)
        for child in source.iterdir():
            if child.is_symlink():
                yield Mount("symlink", at / child.name, child.readlink())
            elif not _NODE_CACHE.fullmatch(child.name):
                yield Mount("ro-bind", at / child.name, child)
    else:
        yield Mount("ro-bind", at, source)


@cache
def can_overlay(source: Path) -> bool:
    """Try an overlay, which needs bubblewrap 0.11, Linux 5.11 and a file system that allows it."""
    line = command_line([Mount("tmp-overlay", Path("/mnt"), source)], Path("/"))
    probe = [*line, "/bin/sh", "-c", ": > /mnt/.backline-probe"]
    return subprocess.run(probe, env={}, capture_output=True).returncode == 0


def hidden(file: Path) -> Mount:
    """Make a file read as empty. Yarn, for one, fails on settings that it cannot open."""
    return Mount("dev-bind", file, Path("/dev/null"))


def command_line(mounts: Iterable[Mount], start_in: Path, *, network: bool = False) -> list[str]:
    """Return the bwrap arguments that precede the command. A later mount hides an earlier one."""
    if not (program := shutil.which("bwrap")):
        raise failure("bubblewrap is not installed. Run `backline doctor`.")
    line = [program, *_ISOLATION_FLAGS, *(["--share-net"] if network else [])]
    line += ["--proc", "/proc", "--dev", "/dev"]
    ordered = sorted([*_system(network), *mounts], key=lambda mount: len(mount.at.parts))
    kinds = {mount.at: mount.how for mount in ordered if mount.how != "symlink"}
    for mount in ordered:
        around = (kinds[at] for at in (mount.at, *mount.at.parents) if at in kinds)
        if mount.how == "symlink" and next(around, "tmpfs") != "tmpfs":
            continue  # The folder mounted there already has the link.
        line += mount.arguments
    # Root needs no capability to write the kernel's settings in /proc.
    return [*line, "--remount-ro", "/proc", "--remount-ro", "/", "--chdir", str(start_in), "--"]


def why_unavailable() -> str | None:
    """Try to start a sandbox. Return None if it works, or else the cause and the fix."""
    if sys.platform != "linux":
        return "The sandbox is bubblewrap, which needs Linux. Run Backline in a Linux machine."
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install it: apt install bubblewrap"
    try:
        result = supervise(command_line([], Path("/")), "true", Path("/"), {}, 30, lambda: False)
    except (WorkError, OSError) as error:
        cause = str(error)
    else:
        if result.exit_code == 0:
            return None
        cause = f"A shell does not work in the sandbox: {result.output.strip() or 'it hangs'}"
    return (
        f"{cause.rstrip('.')}. Allow bubblewrap to make user namespaces: on Ubuntu, give bwrap an "
        "AppArmor profile with `userns`; elsewhere, set the sysctl user.max_user_namespaces "
        "above 0; in a container, allow them in its seccomp profile."
    )


def _system(network: bool) -> Iterator[Mount]:
    yield from (Mount("tmpfs", path) for path in TEMPORARY)
    for path in SYSTEM:
        if path.is_symlink():
            yield Mount("symlink", path, path.readlink())
        else:
            yield Mount("ro-bind-try", path, path)
    for path in _SETTINGS_IN_SYSTEM:
        if path.is_file() and not path.is_symlink():
            yield hidden(path)
    for pattern in _ETC + (_ETC_FOR_NETWORK if network else ()):
        for path in Path("/etc").glob(pattern):
            yield Mount("ro-bind-try", path, path)
