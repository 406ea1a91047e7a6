"""Errors about recordings, with messages for the user."""

import errno
from pathlib import Path

from resources.errors import WorkError
from resources.text import printable


def named(path: Path) -> str:
    return printable(str(path))


def corrupt(path: Path, cause: str) -> WorkError:
    return WorkError("corrupt_recording", f"{named(path)} is not a usable recording: {cause}.")


def no_sound(path: Path) -> WorkError:
    return WorkError("no_sound", f"{named(path)} has no sound.")


def no_such_track(path: Path, number: int, count: int) -> WorkError:
    return WorkError(
        "no_such_track",
        f"{named(path)} has no sound track {number}: it has {count}.",
        next_action="Run `backline stream` on it again with another `--sound-track`.",
    )


def unreadable(path: Path, error: OSError) -> WorkError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return WorkError("recording_missing", f"{named(path)} is missing: put it back to continue.")
    return WorkError(
        "recording_unreadable",
        f"{named(path)} cannot be read: {error.strerror}.",
        retryable=not isinstance(error, PermissionError | IsADirectoryError),
    )


def unwritable(path: Path, error: OSError) -> WorkError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return WorkError("disk_full", f"The disk is too full for {named(path)}: free some space.")
    return WorkError("cannot_write", f"{named(path)} cannot be written: {error.strerror}.")
