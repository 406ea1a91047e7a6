"""The stop flag of one run, shared between its steps and the thread executor."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto


class StopReason(IntEnum):
    """Why a run ends before all its steps have run. A later one here overrides an earlier."""

    STALLED = auto()  # There is nothing that it can do. The rest is skipped and the run succeeds.
    PARKED = auto()  # The same, because its item waits.
    FAILED = auto()
    INTERRUPTED = auto()  # The worker is shut down or replaced; the item goes on in another run.
    TERMINATED = auto()  # By a person in Dagster; the item has yet to be canceled.
    CANCELED = auto()


class RunControl:
    """`managed` says that the thread executor obeys the flag, and that the run is this process."""

    def __init__(self, *, managed: bool) -> None:
        self.managed = managed
        self.ending: StopReason | None = None
        self.message = ""

    @property
    def must_abort(self) -> bool:
        """Otherwise an ending run waits for its calls in flight, since they are paid for."""
        return self.ending is not None and self.ending >= StopReason.INTERRUPTED

    def end(self, ending: StopReason, message: str) -> None:
        if self.ending is None or ending > self.ending:
            self.ending, self.message = ending, message


_managed: dict[str, RunControl] = {}


def control_of(run_id: str) -> RunControl:
    """Under a stock executor nothing else reads the flag, so the caller gets one of its own."""
    return _managed.get(run_id) or RunControl(managed=False)


@contextmanager
def managing(run_id: str) -> Iterator[RunControl]:
    control = _managed[run_id] = RunControl(managed=True)
    try:
        yield control
    finally:
        del _managed[run_id]
