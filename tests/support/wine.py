"""Backline on the Windows build of Python, under Wine, with a Chinese locale."""

import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import psutil
import pytest
from filelock import FileLock

from resources.digest import digest
from tests.support.driver import Outcome, eventually
from tests.support.shared_data import ROOT

_TOOLS = ("wine", "wineserver", "micromamba", "x86_64-w64-mingw32-as", "x86_64-w64-mingw32-ld")
_EXTRAS = ("anki", "local", "streams")
_VERSION = "{}.{}".format(*sys.version_info)
_MAIN = "from backline.cli import main; main()"
# Wheels that were built with Rust need this function, which Wine 8 lacks.
_FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def linux_path(text):
    return Path(text[2:].replace("\\", "/"))


def _run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr


def windows_python():
    """Install Python and Backline's dependencies once, in a folder named as a user's might be."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][extra] for extra in _EXTRAS]
    key = digest(_VERSION, project["dependencies"], extras, (ROOT / "constraints.txt").read_text())
    cache = Path(platformdirs.user_cache_dir("backline-tests"), f"windows-{key}")
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / "张三 的程序"
    with FileLock(cache / "lock"):
        if not (cache / "installed").exists():
            for unfinished in (folder, new := cache / "new"):
                shutil.rmtree(unfinished, ignore_errors=True)
            create = ("micromamba", "create", "--yes", "--prefix", new, "--platform", "win-64")
            _run(*create, "--channel", "conda-forge", f"python={_VERSION}")
            _run(
                *(sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable),
                *("--python-platform", "x86_64-pc-windows-msvc", "--target"),
                *(new / "Lib/site-packages", "-r", "pyproject.toml", "-c", "constraints.txt"),
                *(f"--extra={extra}" for extra in _EXTRAS),
                "uv",
                cwd=ROOT,
            )
            new.rename(folder)
            (cache / "installed").touch()
    return folder / "python.exe"


class Wine:
    """One Wine prefix, with a server of its own."""

    def __init__(self, folder):
        self.python = windows_python()
        self.prefix = folder / "prefix"
        # Wine takes its code page from the locale's name, so this gives GBK.
        shutil.copytree("/usr/lib/locale/C.utf8", folder / "locales" / "zh_CN.UTF-8")
        self._variables = {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            # Python's own C library, no debugger after a crash, and no offer to fetch .NET.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d",
            "KMP_AFFINITY": "disabled",  # Whisper's OpenMP would ask Wine about NUMA, and abort.
            "LOCPATH": str(folder / "locales"),
            "LC_ALL": "zh_CN.UTF-8",
            "PYTHONPATH": windows_path(ROOT),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONUTF8": "",
            "DISPLAY": "",
        }

    def boot(self):
        self.prefix.mkdir()
        # Wine's own processes stay, and would keep a pipe open.
        self._quietly("wineserver", "--persistent=600")
        self._quietly("wine", "winecfg", "-v", "win10")
        system = self.prefix / "drive_c/windows/system32"
        (system / "forwarder.def").write_text(_FORWARDER)
        _run("x86_64-w64-mingw32-as", "-o", "empty.o", os.devnull, cwd=system)
        link = ("x86_64-w64-mingw32-ld", "--shared", "-e", "0", "-o", "bcryptprimitives.dll")
        _run(*link, "empty.o", "forwarder.def", cwd=system)

    def shut_down(self):
        self._quietly("wineserver", "--kill", check=False)
        self._quietly("wineserver", "--wait")
        shutil.rmtree(self.prefix)  # It takes 700 MB.

    def _quietly(self, *command, check=True):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, env=os.environ | self._variables, check=check, **streams)

    def share_cached(self, folder):
        """Put a folder of Backline's cache into the cache of the Windows user too."""
        (local,) = self.prefix.glob("drive_c/users/*/AppData/Local")
        within = folder.relative_to(platformdirs.user_cache_path("backline"))
        shutil.copytree(folder, local / "backline/Cache" / within)

    def start(self, *command, cwd=None, **variables):
        return Process(["wine", *command], os.environ | self._variables | variables, cwd)

    def start_python(self, *arguments, **options):
        return self.start(self.python, "-P", *arguments, **options)

    def start_backline(self, *arguments):
        words = [windows_path(each) if isinstance(each, Path) else each for each in arguments]
        return self.start_python("-c", _MAIN, *words)

    def backline(self, *arguments):
        return self.start_backline(*arguments).finish()

    def up(self):
        stack = self.start_backline("up", "--port", 0, "--console-port", 0)
        eventually(lambda: "is up at" in stack.printed or stack.poll() is not None, 400)
        assert stack.poll() is None, stack.printed
        stack.port = int(re.search(r"is up at http://\S+:(\d+)", stack.printed)[1])
        stack.console = re.search(r"console is at (\S+)", stack.printed)[1]
        return stack

    def programs(self):
        """The running Pythons and ffmpegs of this prefix. To Linux, none is another's child."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_program = process.name().startswith(("python.exe", "ffmpeg-win"))
                if is_program and process.environ().get("WINEPREFIX") == str(self.prefix):
                    found.append(process)
        return found


class Process(subprocess.Popen):
    """A program under Wine. SIGINT reaches it as Ctrl-C."""

    def __init__(self, command, env, cwd):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([*map(str, command)], env=env, cwd=cwd, start_new_session=True, **pipes)
        self._lines = [], []
        self._readers = [
            threading.Thread(target=lines.extend, args=(stream,), daemon=True)
            for lines, stream in zip(self._lines, (self.stdout, self.stderr), strict=True)
        ]
        for reader in self._readers:
            reader.start()

    def _texts(self):
        return [b"".join(each).decode(errors="replace").replace("\r", "") for each in self._lines]

    @property
    def printed(self):
        return "".join(self._texts())

    def finish(self, seconds=400):
        self.stdin.close()
        self.wait(seconds)
        for reader in self._readers:
            reader.join(10)
        return Outcome(self.returncode, *self._texts())


@contextmanager
def running_wine(folder):
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        pytest.skip(f"Windows is tested with these programs, which are missing: {missing}")
    wine = Wine(folder)
    try:
        wine.boot()
        yield wine
    finally:
        wine.shut_down()
