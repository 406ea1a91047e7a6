"""The errors that a person is meant to read, without a traceback."""


class BacklineError(Exception):
    """Something went wrong. The message says what, and what to do next."""

    exit_code = 1


class Refused(BacklineError):
    """The input or the request cannot be used. Nothing was stored or paid for."""

    exit_code = 2


class MissingExtra(Refused):
    """A feature needs an optional part that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f"Install it from Backline's folder: pip install '.[{extra}]'"
        )


class WorkError(BacklineError):
    """A step failed. `reason` is a bare code; `retryable` says that it may pass by itself."""

    def __init__(
        self, reason: str, message: str, *, retryable: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.retryable = retryable
        self.wait = wait


class NotYet(WorkError):
    """Nothing is wrong, but the step must wait. It holds no process meanwhile, and uses no try."""

    def __init__(self, reason: str, message: str, wait: float) -> None:
        super().__init__(reason, message, retryable=True, wait=wait)
