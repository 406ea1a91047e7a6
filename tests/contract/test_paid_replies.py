"""No sequence of replies pays for more than a step's attempts allow."""

import random
import uuid
from contextlib import suppress
from functools import partial

import pytest

from pipelines.core import views
from pipelines.core.run_lease import RunLease, RunStopped
from pipelines.core.steps import RetryStep, StepFailed
from resources.home import open_home
from resources.llm.providers import client_for
from resources.runtime.control import RunControl
from tests.example_kind import commands, steps
from tests.example_kind.request import HaikuRequest
from tests.support.fakes.model_server import Response, completion, error

ATTEMPTS = 3
REPLIES = {
    "unusable": completion("no JSON"),
    "cut off": completion('{"poem": "Still', finish="length"),
    "blank": Response(b""),  # It may have been billed.
    "rate limit": error(429, headers={"retry-after-ms": "1"}),
    "quota": error(429, headers={"retry-after": "3600"}),
    "outage": error(503),
    "long outage": error(503, headers={"retry-after": "200"}),
    "good": completion({"poem": "Still water."}),
}
WEIGHTS = (5, 2, 2, 5, 3, 1, 1, 1)


@pytest.mark.parametrize("seed", range(20))
def test_any_sequence_of_replies_ends_within_its_attempts(
    seed, example_kind, model, later, monkeypatch
):
    monkeypatch.setenv("BACKLINE_MAX_ATTEMPTS", str(ATTEMPTS))
    dice, given, home = random.Random(seed), [], open_home()
    item = commands.submit(home, HaikuRequest(topic="an old pond"))

    def reply(request):
        given.append(dice.choices(list(REPLIES), WEIGHTS)[0])
        return REPLIES[given[-1]]

    def status():
        with home.store.read() as tx:
            return views.status(tx, item)

    model.script = reply
    while status().is_active:  # Each try is a new run, which knows only what is stored.
        assert len(given) < 100
        lease = RunLease(home, item, str(uuid.uuid4()), RunControl(managed=True), lambda: None)
        lease.acquire(None)
        lease.made_progress = True
        with suppress(RetryStep, RunStopped, StepFailed):
            steps.write_poem(lease, partial(client_for, home.settings))
        lease.close()
        later(hours=2)

    answered = [name for name in given if name in ("unusable", "cut off", "good")]
    assert len(answered) <= 2, given
    assert len(answered) + given.count("blank") <= ATTEMPTS + 1, given
    assert (status().state == "written") == (given[-1] == "good"), given
    for number, request in enumerate(model.requests):
        assert request.is_repair == ("unusable" in given[:number]), given
