"""Every error of a step as a reason, a message, and whether it may pass by itself."""

import errno
import os

from pipelines.core.steps import RunStopped, StepFailed
from resources.errors import BacklineError, Refused, WorkError
from resources.limits.holds import Held
from resources.llm.errors import CallAborted, ErrorKind, ModelError
from resources.system.disk import DiskFull
from resources.text import excerpt, storable

_EXPECTED = BacklineError | ModelError | OSError | Held | StepFailed | CallAborted | RunStopped


def is_a_bug(error: Exception) -> bool:
    """A bug keeps its traceback. The errors that we expect say all in their message."""
    return not isinstance(error, _EXPECTED)


def classify_error(error: Exception) -> WorkError:
    said = storable(str(error))
    match error:
        case BacklineError() if os.strerror(errno.ENOSPC) in said:  # In git's words, say.
            return WorkError("disk_full", said)
        case WorkError():
            return WorkError(error.reason, said, retryable=error.retryable, wait=error.wait)
        case StepFailed():
            return WorkError(error.reason, said)
        case Held():
            return WorkError(error.hold.reason, said, retryable=error.hold.until is not None)
        case ModelError():
            passes = error.kind in (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT)
            return WorkError(error.reason, said, retryable=passes, wait=error.wait)
        case DiskFull():
            return WorkError("disk_full", said)
        case OSError(errno=errno.ENOSPC):
            return WorkError("disk_full", "The disk is full. Free some space; nothing is lost.")
        case OSError():
            said = f"{error.filename or 'A file'}: {error.strerror or error}."
            return WorkError("write_failed", storable(said))
        case Refused():
            return WorkError("input_refused", said)
        case BacklineError():
            return WorkError("write_failed", said)
    what = f"{type(error).__name__}: {excerpt(said)}"
    return WorkError("internal_error", f"Backline hit an error of its own ({what}).")
