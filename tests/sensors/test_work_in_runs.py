"""A sensor's work is done in a run, and recovery is done even if no run starts."""

import dagster as dg
import pytest

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.song_analysis.kind import SONGS
from resources.runtime.tags import FOUND_TAG
from resources.store import leases
from tests.support.driver import verses


@pytest.fixture
def tick(home):
    """Evaluates a sensor with its last cursor, and starts none of the runs that it asks for."""
    cursors = {}

    def evaluate(name):
        options = {"cursor": cursors.get(name), "instance_ref": instance.get_ref()}
        with dg.build_sensor_context(definitions=defs, **options) as context:
            result = defs.resolve_sensor_def(name).evaluate_tick(context)
        cursors[name] = result.cursor
        return result

    with open_instance(home) as instance:
        yield evaluate


def test_rescue_runs_in_the_tick_when_its_run_does_not_start(tick, backline, home, later):
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    with home.store.write() as tx:
        leases.claim(tx, SONGS.table, song_id, "a dead run", -1, mine=False)

    (request,) = tick("rescue").run_requests
    assert (request.job_name, request.tags[FOUND_TAG]) == ("rescue_items", song_id)
    assert (tick("rescue").run_requests, tick("dispatch").run_requests) == ([], [])

    later(seconds=16)
    note = tick("rescue").skip_message

    with open_instance(home) as instance:
        (run,) = instance.get_runs()
    assert (run.job_name, run.is_success, run.run_id in note) == ("rescue_items", True, True)
    assert [each.partition_key for each in tick("dispatch").run_requests] == [song_id]


def test_work_that_is_left_is_requested_ever_more_seldom(tick, home, later):
    tick("inbox")
    (home.inbox / "songs" / "a.txt").write_text("A line")
    tick("inbox")
    requests = 0
    for _ in range(30):
        later(seconds=20)
        requests += len(tick("inbox").run_requests)
    assert 4 <= requests <= 9

    (home.inbox / "songs" / "b.txt").write_text("Another line")
    tick("inbox")
    later(seconds=10)
    assert "songs/b.txt" in tick("inbox").run_requests[0].tags[FOUND_TAG]
