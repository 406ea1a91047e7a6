import pytest

from pipelines.core.errors import Action, Failure, decide
from resources.errors import ErrorKind
from resources.settings import load_settings


@pytest.mark.parametrize(
    ("kind", "details", "before", "action", "after"),
    [
        (ErrorKind.TRANSIENT, {}, 0, Action.RETRY, 1),
        (ErrorKind.TRANSIENT, {"wait": 61}, 0, Action.PARK, 1),
        (ErrorKind.TRANSIENT, {}, 4, Action.FAIL, 5),
        (ErrorKind.RATE_LIMIT, {}, 4, Action.RETRY, 4),
        (ErrorKind.RATE_LIMIT, {"billed": True}, 0, Action.RETRY, 1),
        (ErrorKind.RATE_LIMIT, {"billed": True}, 4, Action.FAIL, 5),
        (ErrorKind.NOT_YET, {"wait": 5}, 4, Action.PARK, 0),
        (ErrorKind.REJECTED, {}, 0, Action.FAIL, 1),
        (ErrorKind.FATAL, {}, 0, Action.FAIL, 1),
    ],
)
def test_what_follows_each_kind_of_error(kind, details, before, action, after):
    decision = decide(Failure("reason", "Message.", kind=kind, **details), before, load_settings())

    assert (decision.action, decision.attempts) == (action, after)
