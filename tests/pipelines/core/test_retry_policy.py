from datetime import timedelta

import pytest

from pipelines.core.errors import Action, Failure, decide
from pipelines.core.kind import Item
from pipelines.core.run_lease import RunLease
from pipelines.core.scheduling import delay
from pipelines.song_analysis.kind import SONGS
from resources import clock
from resources.errors import ErrorKind
from resources.runtime.control import RunControl
from resources.settings import load_settings
from tests.support.driver import verses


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


def test_a_later_step_of_a_parked_run_keeps_the_wait(backline, home):
    item = Item(SONGS, backline.json("song", backline.write(verses(1)), "--detach").item["id"])
    steps = [RunLease(home, item, "a run", RunControl(managed=False), lambda: None) for _ in "ab"]
    steps[0].acquire(None)
    with home.store.write() as tx:
        delay(tx, item.id, clock.now() + timedelta(minutes=5), "provider_error", "It failed.")

    steps[1].acquire(None)

    assert backline.show(item.id)["reason"] == "provider_error"
    for step in steps:
        step.close()
