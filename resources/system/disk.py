"""Reserve disk space for results that are already paid for.

No call starts on a disk that is nearly full. If something else fills it while calls are in flight,
a spare file is deleted to make room for their results.
"""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from resources.errors import BacklineError
from resources.system.platform import IS_WINDOWS

MEGABYTE = 2**20
SPARE_BYTES = 4 * MEGABYTE
# More than the spare file, so that deleting it does not let new calls start.
LEAST_BYTES = SPARE_BYTES + MEGABYTE
# Windows has no text for the second, so there `os.strerror` would give "Unknown error".
FULL_ERRNOS = (errno.ENOSPC,) if IS_WINDOWS else (errno.ENOSPC, errno.EDQUOT)


class DiskFull(BacklineError):
    def __init__(self, folder: Path, missing: int) -> None:
        more = f"Free at least {missing // MEGABYTE + 1:,} MB"
        super().__init__(f"The disk that holds {folder} is full. {more}; nothing is lost.")


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def is_full(folder: Path) -> bool:
    return free_bytes(folder) < LEAST_BYTES


def require_room(folder: Path, size: int = 0) -> None:
    if (missing := LEAST_BYTES + size - free_bytes(folder)) > 0:
        raise DiskFull(folder, missing)


def keep_spare(folder: Path) -> None:
    spare = _spare(folder)
    if not spare.exists() and free_bytes(folder) > SPARE_BYTES + 2 * LEAST_BYTES:
        with suppress(OSError):
            spare.write_bytes(os.urandom(SPARE_BYTES))  # Zeros would be compressed away.


def make_room(folder: Path) -> None:
    if free_bytes(folder) < MEGABYTE:
        _spare(folder).unlink(missing_ok=True)


def _spare(folder: Path) -> Path:
    return folder / "spare-room"
