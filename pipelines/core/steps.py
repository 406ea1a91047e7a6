"""The ways in which a step does not succeed. Each is raised after the store has recorded it."""


class RetryStep(Exception):
    """The step waits a little, within its run."""

    def __init__(self, seconds: float, message: str) -> None:
        super().__init__(message)
        self.seconds = seconds


class StepFailed(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class RunStopped(Exception):
    """The step cannot do its work, because the run is ending. `RunControl` says why."""
