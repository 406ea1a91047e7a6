"""The stop flag of one run, shared between its steps and the thread executor."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto


class StopReason(IntEnum):
    """Why a run ends before all its steps have run. A later one here overrides an earlier."""

    STALLED = auto()  # There is nothing that it can do. The rest is skipped and the run succeeds.
    PARKED = auto()  # The same, because its item waits.
    FAILED = auto()
    INTERRUPTED = auto()  # The worker is shut down or replaced; the item continues in another run.
    TERMINATED = auto()  # By a person in Dagster; the item has yet to be canceled.
    CANCELED = auto()


class RunControl:
    """A run's stop flag. `managed` means that the thread executor runs it, in this process."""

    def __init__(self, *, managed: bool) -> None:
        self.managed = managed
        self.stop_reason: StopReason | None = None
        self.message = ""

    @property
    def must_abort(self) -> bool:
        """True if calls in flight must be dropped. Otherwise an ending run waits for them."""
        return self.stop_reason is not None and self.stop_reason >= StopReason.INTERRUPTED

    def end(self, stop_reason: StopReason, message: str) -> None:
        if self.stop_reason is None or stop_reason > self.stop_reason:
            self.stop_reason, self.message = stop_reason, message


_managed: dict[str, RunControl] = {}


def control_of(run_id: str) -> RunControl:
    """Return a run's stop flag. Under a stock executor the caller gets one of its own."""
    return _managed.get(run_id) or RunControl(managed=False)


@contextmanager
def managing(run_id: str) -> Iterator[RunControl]:
    control = _managed[run_id] = RunControl(managed=True)
    try:
        yield control
    finally:
        del _managed[run_id]
