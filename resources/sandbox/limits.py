"""Limit a command's memory, processes and disk, by measuring them while it runs.

The kernel's own limits need a delegated cgroup, or count each process and file alone.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from resources.settings import Settings

_MB = 2**20
# After a measurement, the next one waits this many times as long as it took.
_REST = 20


@dataclass(frozen=True)
class Limits:
    memory_mb: int
    processes: int
    disk_mb: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.sandbox_memory_mb, settings.sandbox_processes, settings.sandbox_disk_mb)


class LimitMonitor:
    """Measures one command. It may write to `folders`, and to the sandbox's `memory_mounts`."""

    def __init__(
        self, limits: Limits, folders: Sequence[Path], memory_mounts: Sequence[Path]
    ) -> None:
        self._limits = limits
        self._folders = folders
        self._memory_mounts = memory_mounts
        self._began = time.time() - 0.02  # File times come from a coarser clock.
        self._due = dict.fromkeys((self._check_processes, self._check_disk), 0.0)

    def exceeded(self, pid: int) -> str | None:
        """Describe the limit that the running command is over, if any."""
        for check, due in self._due.items():
            if (began := time.monotonic()) >= due:
                if found := check(descendants(pid)):
                    return found
                self._due[check] = began + max(0.05, _REST * (time.monotonic() - began))
        return None

    def exceeded_at_exit(self) -> str | None:
        return self._check_disk([])

    def _check_processes(self, tree: Sequence[psutil.Process]) -> str | None:
        if len(tree) > (most := self._limits.processes):
            return f"It ran over {most:,} processes. BACKLINE_SANDBOX_PROCESSES allows more."
        # RSS is quick to read, but counts a shared page once for each process.
        most = self._limits.memory_mb
        if all(_memory(tree, exact=exact) > most * _MB for exact in (False, True)):
            return f"It used over {most:,} MB of memory. BACKLINE_SANDBOX_MEMORY_MB allows more."
        return None

    def _check_disk(self, tree: Sequence[psutil.Process]) -> str | None:
        written = sum(size for folder in self._folders for size in self._new_files(folder))
        for process in tree[1:2]:  # Until the first has a child, its root may be the host's.
            written += _used(Path(f"/proc/{process.pid}/root"), self._memory_mounts)
        if written > (most := self._limits.disk_mb) * _MB:
            return f"It wrote over {most:,} MB of files. BACKLINE_SANDBOX_DISK_MB allows more."
        return None

    def _new_files(self, folder: Path) -> Iterator[int]:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    if (status := os.lstat(f"{parent}/{name}")).st_ctime >= self._began:
                        yield status.st_blocks * 512


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def _memory(tree: Iterable[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            found = process.memory_full_info() if exact else process.memory_info()
            total += getattr(found, "pss", found.rss)
    return total


def _used(root: Path, mounts: Iterable[Path]) -> int:
    """Sum the bytes in use on these mounts. Overlays share one file system, which counts once."""
    used = set()
    for mount in mounts:
        with suppress(OSError):
            status = os.statvfs(root / mount.relative_to("/"))
            used.add(((status.f_blocks - status.f_bfree) * status.f_frsize, status.f_ffree))
    return sum(size for size, _ in used)
