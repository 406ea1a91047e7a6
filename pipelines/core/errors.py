"""The retry policy of all kinds: what an error means, and what happens next."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from resources.backoff import LONGEST_SECONDS, backoff
from resources.errors import BacklineError, ErrorKind, Refused, WorkError
from resources.llm.errors import ModelError
from resources.settings import Settings
from resources.store.database import StoreError
from resources.system.disk import DiskFull
from resources.text import excerpt, storable

DISK_FULL = "disk_full"
INTERNAL_ERROR = "internal_error"
RETRY_ACTION = "`backline retry {id}` does the rest."
RESUME_ACTION = "`backline resume {id}` continues from here."


@dataclass(frozen=True)
class Failure:
    """Why work stopped.

    `next_action` is the sentence that a terminal adds to `message`, with `{id}` for the item's id.
    The console shows a button in its place. `wait` is the seconds that the other side asked for.
    """

    reason: str
    message: str
    next_action: str | None = None
    kind: ErrorKind = ErrorKind.FATAL
    wait: float | None = None
    billed: bool = False

    def columns(self, default_action: str | None = None) -> dict[str, Any]:
        """Return the values that `move` stores for it."""
        action = self.next_action or default_action
        return {"reason": self.reason, "message": self.message, "next_action": action}


class Action(Enum):
    RETRY = auto()  # Wait within this run.
    PARK = auto()  # End the run, and start another when the wait is over.
    FAIL = auto()


@dataclass(frozen=True)
class Decision:
    action: Action
    attempts: int
    seconds: float = 0


def decide(failure: Failure, attempts: int, settings: Settings) -> Decision:
    """Choose what follows a failure of a step that had already used `attempts`."""
    if failure.kind is ErrorKind.NOT_YET:
        # The step reached the other side, so its earlier failures no longer count.
        return Decision(Action.PARK, 0, failure.wait or settings.retry_seconds)
    is_free = failure.kind is ErrorKind.RATE_LIMIT and not failure.billed
    attempts += not is_free
    is_retryable = failure.kind in (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT)
    if not is_retryable or (attempts >= settings.max_attempts and not is_free):
        return Decision(Action.FAIL, attempts)
    seconds = backoff(max(attempts, 1), settings.retry_seconds, failure.wait)
    return Decision(Action.PARK if seconds > LONGEST_SECONDS else Action.RETRY, attempts, seconds)


def classify_error(error: Exception) -> Failure:
    """Describe any exception. One that we do not expect gets the reason `internal_error`."""
    text = storable(str(error))
    match error:
        case BacklineError() if os.strerror(errno.ENOSPC) in text:  # From git or ffmpeg.
            return Failure(DISK_FULL, text)
        case WorkError():
            return Failure(error.reason, text, error.next_action, error.kind, error.wait)
        case ModelError():
            failure = Failure(error.reason, text, kind=error.kind, wait=error.wait)
            return replace(failure, billed=error.maybe_billed)
        case DiskFull():
            return Failure(DISK_FULL, text)
        case OSError(errno=errno.ENOSPC):
            return Failure(DISK_FULL, "The disk is full. Free some space; nothing is lost.")
        case OSError():
            text = f"{error.filename or 'A file'}: {error.strerror or error}."
            return Failure("write_failed", storable(text))
        case Refused():
            return Failure("input_refused", text)
        case BacklineError():
            return Failure("write_failed", text)
    message = f"Backline hit an error of its own ({type(error).__name__}: {excerpt(text)})."
    return Failure(INTERNAL_ERROR, message, kind=ErrorKind.REJECTED)


@contextmanager
def skipping_errors(subject: str) -> Iterator[None]:
    """Log an error that concerns one item or kind, so that a sensor's tick handles the rest."""
    try:
        yield
    except StoreError:
        raise
    except Exception:
        logging.getLogger(__name__).exception("Skipped %s in this tick.", subject)
