"""The campaign's own corner of the machine: its mounts, and its part of the process table."""

import ctypes
import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_libc = ctypes.CDLL(None, use_errno=True)
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_RECURSIVE_PRIVATE = 0x4000 | 0x40000
_DETACH = 2
_ADOPT_ORPHANS = 36


def take_mounts():
    """Move into a mount namespace that nothing else sees. Call before any thread starts."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USER if user else 0))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _call("mount", b"none", b"/", None, _RECURSIVE_PRIVATE, None)


def adopt_orphans():
    """What a killed child leaves behind then stays among this process's descendants."""
    _call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    _call("mount", b"small", bytes(folder), b"tmpfs", 0, b"size=64m")
    try:
        yield
    finally:
        _call("umount2", bytes(folder), _DETACH)


def fill(folder):
    with (folder / "filler").open("ab", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(min(shutil.disk_usage(folder).free, 2**20) or 1))


def empty(folder):
    (folder / "filler").unlink()


def descendants():
    """Those that run, but for the database server."""
    found = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.name() != "postgres":
                found.add(process)
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def left_behind(standing, seconds=60):
    """The commands of the descendants that do not end by themselves, which are then killed."""
    deadline = time.monotonic() + seconds
    while (left := descendants() - standing) and time.monotonic() < deadline:
        time.sleep(0.2)
    commands = [" ".join(process.as_dict(["cmdline"], [])["cmdline"]) for process in left]
    kill(left)
    return commands


def _call(name, *arguments):
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"The campaign needs Linux's {name}, and was refused")
