"""The ways in which a step does not succeed. Each is raised after the store has recorded it."""


class TryAgain(Exception):
    """The step waits a little, within its run."""

    def __init__(self, seconds: float, message: str) -> None:
        super().__init__(message)
        self.seconds = seconds


class Failed(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Stopped(Exception):
    """The step cannot do its work, because the run is ending. `RunControl` says why."""
