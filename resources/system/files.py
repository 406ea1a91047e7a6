"""Safe file names, atomic writes, and paths that users type."""

import errno
import os
import re
import shutil
import stat
import time
import uuid
from contextlib import suppress
from pathlib import Path

from resources.errors import BacklineError, Refused
from resources.fault_points import Point, around
from resources.system.platform import IS_WINDOWS
from resources.text import printable
from resources.translation import _

_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]+')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_NAME_BYTES = 120
# Windows allows a whole path 260 characters by default, and one in the library has three titles.
_MAX_NAME_CHARACTERS = 50 if IS_WINDOWS else _MAX_NAME_BYTES
_IN_USE_SECONDS = 5


def write_atomic(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write beside `path`, then rename, so that a crash or a full disk leaves the old file.

    Only its owner can read a `private` file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    beside = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if private:
            beside.touch(0o600)
        with beside.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with around(Point.FILE_WRITE):
            replace(beside, path)
    finally:
        beside.unlink(missing_ok=True)


def replace(source: Path, target: Path) -> None:
    """Rename `source` to `target`, in place of any file there.

    Windows refuses while either is open, as it is for a moment in a virus scanner or the console.
    """
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if not IS_WINDOWS or target.is_dir():
                raise
            if time.monotonic() > deadline:
                cause = "it is open in another program, or read-only. Close it and try again"
                raise PermissionError(errno.EACCES, cause, str(target)) from None
        time.sleep(0.05)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only a file that is open for writing.
        os.fsync(file.fileno())


def write_or_explain(path: Path, content: bytes, *, private: bool = False) -> None:
    try:
        write_atomic(path, content, private=private)
    except OSError as error:
        raise BacklineError(f"{path} cannot be written: {error.strerror}.") from None


def link_or_copy(source: Path, path: Path) -> None:
    """Make `path` a hard link to `source`, or a copy where the file system cannot."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    try:
        path.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, path)


def delete_tree(path: Path) -> None:
    """Delete a tree, including read-only folders, without following symlinks."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for parent, names, _files in os.walk(path):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def safe_name(text: str) -> str:
    """Turn a title into one file name that Linux, macOS and Windows all accept."""
    short = _UNSAFE.sub("_", text).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    name = short.lstrip(" .-")[:_MAX_NAME_CHARACTERS].rstrip(" .") or "untitled"
    return f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = _("--out {path} cannot be a folder: {cause}.", path=folder, cause=error.strerror)
        raise Refused(message) from None
    if not os.access(folder, os.W_OK):
        raise Refused(_("--out {path} cannot be written to.", path=folder))


def resolve_path(folder: Path | None, typed: str | Path) -> Path:
    """Expand `~` in a typed path, and resolve a relative one against `folder`."""
    # Unlike pathlib's, this leaves the name of an unknown user as it is.
    return (folder or Path()) / os.path.expanduser(typed)  # noqa: PTH111


def absolute(path: Path) -> Path:
    """Return an absolute path that can be stored as text, or raise `Refused`."""
    whole = resolve_path(None, path).absolute()
    if printable(str(whole)) != str(whole):
        raise Refused(f"{printable(str(path))}: the path is not valid text. Rename it.")
    return whole
