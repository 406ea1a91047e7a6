"""Sorting what goes wrong in a step: a wait, a matter for a person, or a failed attempt."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines.agent_org.agents.protocol import GotNowhere
from pipelines.core.errors import explain, is_a_bug
from pipelines.core.run_lease import Holder
from pipelines.core.steps import Failed, Stopped, TryAgain
from resources.limits.holds import Held, Hold
from resources.llm.errors import GaveUp, ModelError, Trouble
from resources.runtime.control import Ending
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.text import storable


@contextmanager
def sorting_errors(holder: Holder) -> Iterator[None]:
    """Park or block the item for what is not the work's fault. The rest becomes `Failed`."""
    try:
        yield
    except (Failed, Stopped, TryAgain, GaveUp, LeaseLost, StoreError):
        raise
    except Held as error:
        raise _park(holder, error.hold) from None
    except GotNowhere as error:
        raise Failed(error.reason, storable(str(error))) from None
    except Exception as error:
        problem = explain(error)
        is_the_requests = isinstance(error, ModelError) and error.trouble is not Trouble.FATAL
        if is_a_bug(error) or is_the_requests:
            raise Failed(problem.reason, str(problem)) from (error if is_a_bug(error) else None)
        raise _park(holder, Hold(problem.reason, str(problem))) from None


def _park(holder: Holder, hold: Hold) -> Stopped:
    if hold.until is None:
        with holder.fenced_row() as (tx, row):
            holder.item.pipeline.block(tx, row, hold)
    holder.control.end(Ending.PARKED, hold.message)
    return Stopped()
