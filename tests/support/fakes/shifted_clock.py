"""A clock that a test can put forward, in its own process and in every process that it starts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from resources import clock


def follow(path):
    """Make this process's clock run ahead by the seconds that are written at `path`."""
    shift = Path(path)
    clock.use(lambda: datetime.now(UTC) + timedelta(seconds=float(shift.read_text())))


class ShiftedClock:
    def __init__(self, folder):
        self._shift = folder / "seconds"
        folder.mkdir()
        self._shift.write_text("0")
        # Python imports this at start-up when the folder is on PYTHONPATH.
        source = f"{Path(__file__).read_text()}\nfollow({str(self._shift)!r})\n"
        (folder / "sitecustomize.py").write_text(source)
        follow(self._shift)

    def __call__(self, **duration):
        beside = self._shift.with_name("new")
        seconds = float(self._shift.read_text()) + timedelta(**duration).total_seconds()
        beside.write_text(str(seconds))
        beside.replace(self._shift)
