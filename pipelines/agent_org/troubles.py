"""Sorting what goes wrong in a step: a wait, a matter for a person, or a failed attempt."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines.agent_org.agents.protocol import GotNowhere, NeedsPerson
from pipelines.items.holder import Holder
from pipelines.items.outcomes import Failed, Stopped, TryAgain
from resources.errors import BacklineError, WorkError
from resources.limits.holds import Held, Hold
from resources.llm.errors import GaveUp, ModelError, Trouble, excerpt
from resources.llm.replies import storable
from resources.runtime.control import Ending
from resources.store.database import StoreError
from resources.store.leases import LeaseLost


@contextmanager
def sorting_errors(holder: Holder) -> Iterator[None]:
    """Park or block the item for what is not the work's fault. The rest becomes `Failed`."""
    try:
        yield
    except (Failed, Stopped, TryAgain, GaveUp, LeaseLost, StoreError):
        raise
    except Exception as error:
        if hold := _hold_for(error):
            raise _park(holder, hold) from None
        said = storable(str(error))
        if isinstance(error, GotNowhere | ModelError):
            raise Failed(error.reason, said) from None
        message = f"Backline hit an error of its own: {type(error).__name__}: {excerpt(said)}"
        raise Failed("internal_error", message) from error


def _park(holder: Holder, hold: Hold) -> Stopped:
    if hold.until is None:
        with holder.fenced_row() as (tx, row):
            holder.item.pipeline.block(tx, row, hold)
    holder.control.end(Ending.PARKED, hold.message)
    return Stopped()


def _hold_for(error: Exception) -> Hold | None:
    match error:
        case Held():
            return error.hold
        case NeedsPerson() | WorkError() | ModelError(trouble=Trouble.FATAL):
            return Hold(error.reason, storable(str(error)))
        case OSError():
            said = f"{error.filename or 'A file'}: {error.strerror or error}."
            return Hold("write_failed", storable(said))
        case BacklineError():
            return Hold("write_failed", storable(str(error)))
    return None
