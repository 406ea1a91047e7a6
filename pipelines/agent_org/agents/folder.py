"""The files that a model may touch: ordinary ones inside one folder, and none of git's."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_MOST_BYTES = 5_000_000
# One fixed name, so that doing a write again clears what a kill left of it.
_BESIDE = ".backline-write.part"


class ToolError(Exception):
    """An action cannot be done. The message is worded for the model to mend it."""


@dataclass(frozen=True)
class Folder:
    """`root` has no links in it. `alias` gives its path as commands in the sandbox see it."""

    root: Path
    alias: Callable[[], Path]

    def find(self, name: str, *, follow: bool = True) -> Path:
        """The real path. Without `follow`, a link at its end is the link itself."""
        path = Path(name)
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        elif path.is_absolute() and path.is_relative_to(alias := self.alias()):
            path = path.relative_to(alias)
        if path.is_absolute() or ".." in path.parts:
            raise ToolError("Give a path inside the project's folder, without `..`.")
        if follow or not path.name:
            return self._checked(path)
        return self._checked(path.parent) / _not_git(Path(path.name))

    def _checked(self, path: Path) -> Path:
        real = Path(os.path.realpath(self.root / _not_git(path)))
        if not real.is_relative_to(self.root):
            raise ToolError("The path follows a link out of the project's folder.")
        # At a loop, `realpath` gives up and leaves the remaining links in, wherever they lead.
        if any(each.is_symlink() for each in (real, *real.parents)):
            raise ToolError("The path has a link that cannot be followed.")
        return self.root / _not_git(real.relative_to(self.root))


def names_in(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(
            entry.name + "/" * entry.is_dir(follow_symlinks=False)
            for entry in entries
            if not _is_git(entry.name)
        )


def content_of(path: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        # Opening a FIFO would otherwise wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    try:
        about = os.fstat(descriptor)
        if not stat.S_ISREG(about.st_mode):
            raise ToolError("That is not an ordinary file.")
        if about.st_size > _MOST_BYTES:
            raise ToolError(f"The file has {about.st_size:,} bytes. Use `search` or `run` on it.")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(_MOST_BYTES)
    finally:
        os.close(descriptor)


def replace(path: Path, content: bytes) -> None:
    """The file appears whole, with the permissions that it had."""
    path.parent.mkdir(parents=True, exist_ok=True)
    beside = path.with_name(_BESIDE)
    beside.unlink(missing_ok=True)
    try:
        with beside.open("xb") as file:
            file.write(content)
            if path.exists():
                os.fchmod(file.fileno(), path.stat().st_mode & 0o777)
            file.flush()
            os.fsync(file.fileno())
        beside.replace(path)
    finally:
        beside.unlink(missing_ok=True)


def _not_git(path: Path) -> Path:
    if any(map(_is_git, path.parts)):
        raise ToolError("`.git` is not yours to read or change.")
    return path


def _is_git(name: str) -> bool:
    return name.casefold() == ".git"
