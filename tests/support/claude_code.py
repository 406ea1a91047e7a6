"""The real Claude Code CLI for tests: a pinned copy, offline, with made-up logins.

It starts in a network namespace of its own, whose one open port leads to a `MessagesApi`. A
`claude` that is already on the machine is never run.
"""

import json
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

from tests.support.fakes.messages_api import MessagesApi

VERSION = "2.1.358"
URL = "http://127.0.0.1:8080"
PLAN_TOKEN = "sk-ant-oat01-made-up"
_CACHE = Path(platformdirs.user_cache_dir("backline-tests"), f"claude-code-{VERSION}")
_NEEDED = ("npm", "bwrap", "socat", "unshare", "ip")
# What the fixtures have set, and nothing of the developer's.
_KEPT = ("BACKLINE_", "DAGSTER_", "PYTEST_")
_WRAPPER = """\
#!/bin/sh
if [ "$1" != --offline ]; then exec unshare --map-root-user --net "$0" --offline "$@"; fi
shift
ip link set lo up || exit
socat TCP-LISTEN:8080,bind=127.0.0.1,fork UNIX-CONNECT:{socket} >/dev/null 2>&1 &
printf '%s\\0' $$ "$@" >>{starts}; echo >>{starts}
exec {program} "$@"
"""


def install():
    """Return the pinned program, which npm downloads the first time."""
    if missing := [name for name in _NEEDED if not shutil.which(name, path=_path())]:
        pytest.skip(f"Claude Code's tests need {', '.join(missing)}")
    package = (
        f"@anthropic-ai/claude-code-linux-{'arm64' if 'aarch' in platform.machine() else 'x64'}"
    )
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(_CACHE / "lock"):
        if not (_CACHE / "installed").exists():
            flags = ["--prefix", str(_CACHE), "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *flags, f"{package}@{VERSION}"], check=True)
            (_CACHE / "installed").touch()
    return _CACHE / "node_modules" / package / "claude"


def _path():
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


class OfflineClaude:
    """`api` is its model, and `home` its HOME, where it is logged in to a made-up plan."""

    def __init__(self, folder, program, api):
        self.api, self.home, self.command = api, folder / "user", folder / "claude-offline"
        self._starts = folder / "starts"
        self.login = self.home / ".claude/.credentials.json"
        self.login.parent.mkdir(parents=True)
        login = {
            "accessToken": PLAN_TOKEN,
            "refreshToken": "made-up",
            "expiresAt": 4102444800000,
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        }
        self.login.write_text(json.dumps({"claudeAiOauth": login}))
        self.configure(env={"ANTHROPIC_BASE_URL": URL})
        paths = {"socket": api.server_address, "starts": self._starts, "program": program}
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        self.command.write_text(_WRAPPER.format(**quoted))
        self.command.chmod(0o755)

    def configure(self, **settings):
        """Replace the user's own Claude Code settings."""
        (self.home / ".claude/settings.json").write_text(json.dumps(settings))

    @property
    def starts(self):
        """Each start so far, as its `pid` and the values of its `--name=value` flags."""
        lines = self._starts.read_text().split("\0\n")[:-1] if self._starts.exists() else []
        return [
            {"pid": int(pid), **dict(flag[2:].partition("=")[::2] for flag in flags)}
            for pid, *flags in (line.split("\0") for line in lines)
        ]


@contextmanager
def offline_claude(folder, monkeypatch):
    """Empty this process's environment, and make the offline CLI the one that Backline starts."""
    program, path = install(), _path()
    for name in [name for name in os.environ if not name.startswith(_KEPT)]:
        monkeypatch.delenv(name)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as short, MessagesApi(Path(short, "api")) as api:
        claude = OfflineClaude(folder, program, api)
        monkeypatch.setenv("PATH", path)
        monkeypatch.setenv("HOME", str(claude.home))
        monkeypatch.setenv("TMPDIR", short)
        monkeypatch.setenv("BACKLINE_CLAUDE_COMMAND", str(claude.command))
        monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
        yield claude
