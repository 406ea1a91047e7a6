"""The errors that a person is meant to read, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from resources.translation import _


class ErrorKind(Enum):
    """What an error calls for. `pipelines.core.errors` holds the policy."""

    TRANSIENT = auto()  # Try again.
    RATE_LIMIT = auto()  # Slow down and try again.
    NOT_YET = auto()  # Nothing is wrong, but the step must wait.
    USAGE_LIMIT = auto()  # The account's quota is used up.
    NO_CREDIT = auto()  # A person must pay.
    REJECTED = auto()  # This request will never work, but others may.
    FATAL = auto()  # Nothing will work until a person fixes the cause.


class BacklineError(Exception):
    """Something went wrong. The message says what, and what to do next."""

    exit_code = 1


class Refused(BacklineError):
    """The input or the request cannot be used. Nothing was stored or paid for."""

    exit_code = 2


class ItemDeleted(Refused):
    """The item was there a moment ago, or once."""

    def __init__(self, item_id: str) -> None:
        super().__init__(_("{id} was deleted.", id=item_id))


class SetupError(Refused):
    """The installation or the settings are at fault, not the input."""


class MissingExtra(SetupError):
    """A feature needs an optional part that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f"In Backline's folder, run: uv tool install --force '.[{extra}]' (list any other "
            f"extras too), or in a virtual environment: pip install '.[{extra}]'"
        )


@contextmanager
def blaming_setting(name: str) -> Iterator[None]:
    """Turn a refusal of a setting's value into a `SetupError` that names the setting."""
    try:
        yield
    except Refused as error:
        raise SetupError(f"{name}: {error}") from None


class WorkError(BacklineError):
    """A step failed. `reason` is a bare code, and `retryable` means that trying again may help.

    `next_action` names the command to run, with `{id}` for the item's id.
    """

    kind = ErrorKind.FATAL

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        retryable: bool = False,
        wait: float | None = None,
        next_action: str | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.retryable = retryable
        self.wait = wait
        self.next_action = next_action
        if retryable:
            self.kind = ErrorKind.TRANSIENT


class NotYet(WorkError):
    """Nothing is wrong, but the step must wait. The wait holds no process and uses no attempt."""

    def __init__(self, reason: str, message: str, wait: float) -> None:
        super().__init__(reason, message, retryable=True, wait=wait)
        self.kind = ErrorKind.NOT_YET


class Rejected(WorkError):
    """The step cannot succeed, but the rest of its item may."""

    kind = ErrorKind.REJECTED
