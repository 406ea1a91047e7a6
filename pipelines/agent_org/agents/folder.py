"""The files that a model may touch: ordinary ones inside one folder, and none of git's."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

_MOST_BYTES = 5_000_000
# One fixed name, so that doing a write again clears what a kill left of it.
_BESIDE = ".backline-write.part"


class Unable(Exception):
    """An action cannot be done. The message is worded for the model to mend it."""


@dataclass(frozen=True)
class Folder:
    """`root` has no links in it. `alias` is its path as commands in the sandbox see it."""

    root: Path
    alias: Path

    def find(self, name: str, *, follow: bool = True) -> Path:
        """The real path. Without `follow`, a link at its end is the link itself."""
        path = Path(name)
        for prefix in (self.root, self.alias):
            if path.is_relative_to(prefix):
                path = path.relative_to(prefix)
        if path.is_absolute() or ".." in path.parts:
            raise Unable("Give a path inside the project's folder, without `..`.")
        try:
            whole = self.root / path
            real = (
                whole.resolve() if follow or not path.name else whole.parent.resolve() / path.name
            )
        except RuntimeError:
            raise Unable("The path is a loop of links.") from None
        if not real.is_relative_to(self.root):
            raise Unable("The path follows a link out of the project's folder.")
        if any(_is_git(part) for part in (*path.parts, *real.relative_to(self.root).parts)):
            raise Unable("`.git` is not yours to read or change.")
        return real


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
            raise Unable("That is not an ordinary file.")
        if about.st_size > _MOST_BYTES:
            raise Unable(f"The file has {about.st_size:,} bytes. Use `search` or `run` on it.")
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


def _is_git(name: str) -> bool:
    return name.casefold() == ".git"
