"""Write media files atomically."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from resources.digest import digest
from resources.fault_points import Point, around
from resources.media.errors import unwritable


@contextmanager
def atomic_output(out: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `out` on success. Its folder is scratch space."""
    # One folder per attempt, so that a resumed frozen worker cannot commit its successor's file.
    stem = f".{digest(out.name)}."
    folder = out.absolute().with_name(f"{stem}{uuid.uuid4().hex[:8]}.part")
    try:
        for left in folder.parent.glob(f"{stem}*part"):  # Left by `kill -9`.
            shutil.rmtree(left, ignore_errors=True)
        folder.mkdir(parents=True)
        draft = folder / "draft"
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        with around(Point.FILE_WRITE):
            draft.replace(out)
    except (OSError, av.FFmpegError) as error:
        raise unwritable(out, OSError(error.errno, error.strerror or str(error))) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
