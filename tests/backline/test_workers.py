"""A fleet: real Redis, real PostgreSQL, `backline up` and two workers."""

import re
from base64 import b64decode
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count

import psutil
import pytest
import redis

from resources.home import open_home
from resources.limits.tables import call_shares
from resources.settings import LAST_GOOD_FILE, LAST_GOOD_VARIABLE, SETTINGS_FILE
from tests.support.driver import eventually, lines_in, verses
from tests.support.fakes.model_server import KEY
from tests.support.postgres import postgres
from tests.support.redis_server import PASSWORD, redis_server

LIMIT = 4


@pytest.fixture
def broker(monkeypatch, backline):
    with postgres() as database_url, redis_server() as url, redis.Redis.from_url(url) as client:
        monkeypatch.setenv("BACKLINE_DATABASE_URL", database_url)
        monkeypatch.setenv("BACKLINE_BROKER_URL", url)
        yield client
        backline.close()
        open_home().store.close()


@pytest.mark.timeout(600)
def test_a_fleet_keeps_the_call_limit_and_finishes_the_songs_of_a_killed_worker(
    backline, model, broker, monkeypatch
):
    monkeypatch.setenv("BACKLINE_CONCURRENCY", str(LIMIT))
    songs = {}
    for name in ("the night", "the dawn", "the sea"):
        path = backline.write(lines := verses(12, name), f"{name}.lrc")
        songs[backline.json("song", path, "--from", "en", "--detach").item["id"]] = lines
    # A song's first calls are answered, so that there is saved work. The later ones are held until
    # both workers have a song under way and compete for the limit.
    seen, held = defaultdict(count), []

    def is_held(request):
        if next(seen[(request.line or "").rpartition(" of ")[2]]) >= 2:
            held.append(request)
        return request in held

    model.hold(is_held)
    backline.up()
    eventually(lambda: broker.llen("model") == len(songs))
    messages = b"".join(broker.lrange("model", 0, -1)).decode()
    workers = [backline.start("worker", "--queue", "model", "--concurrency", 1) for _ in range(2)]

    def saved_of(song):
        return lines_in(backline.show(song), "succeeded")

    def wanting():
        with open_home().store.read() as tx:
            return len(
                tx.scalar(call_shares.select().with_only_columns(call_shares.c.claims)) or ()
            )

    eventually(lambda: wanting() == 2 and len(held) >= LIMIT, 170)
    song = eventually(lambda: next(filter(saved_of, songs), None))
    (run_id,) = backline.show(song)["run_ids"]
    (victim,) = (worker for worker in workers if run_id in worker.printed)
    assert broker.llen("model") == 1, "a busy worker takes no further run"

    # The remaining runs start in spite of a typo. The variable is only for this test's commands.
    home = open_home().path
    monkeypatch.setenv(LAST_GOOD_VARIABLE, str(home / LAST_GOOD_FILE))
    (home / SETTINGS_FILE).write_text("concurrency = ")

    # Frozen first, so that the provider is done with its calls before their share comes back.
    machine = [psutil.Process(victim.pid), *psutil.Process(victim.pid).children(recursive=True)]
    for process in machine:
        process.suspend()
    in_flight = list(held)
    model.delay = 0.05
    model.released.set()
    eventually(lambda: all(request.answered for request in in_flight))
    for process in machine:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    saved = saved_of(song)

    eventually(lambda: all(backline.show(each)["state"] == "succeeded" for each in songs), 300, 1)
    (home / SETTINGS_FILE).unlink()
    eventually(lambda: all(run.is_finished for run in backline.runs()), every=1)
    asked = Counter(line for line in model.asked if line)
    assert model.most_in_flight == LIMIT
    assert 0 < len(saved) < 12
    assert set(asked) == {line for lines in songs.values() for line in lines}
    repeated = {line for line, times in asked.items() if times > 1}
    assert repeated <= set(songs[song]) - set(saved)
    assert len(repeated) <= LIMIT
    runs = backline.runs()
    assert [run.run_id for run in runs if not run.is_success] == [run_id]

    (survivor,) = set(workers) - {victim}
    survivor.terminate()
    assert survivor.finish().code == 0
    assert len(re.findall("Run .* starts", survivor.printed)) == len(songs)
    bodies = [b64decode(body).decode() for body in re.findall('"body": "(.*?)"', messages)]
    assert len(bodies) == len(songs)
    written = (open_home().dagster / "dagster.yaml").read_text()
    public = " ".join([messages, *bodies, written, repr(runs), survivor.printed])
    assert [secret for secret in (PASSWORD, "not-for-logs", KEY) if secret in public] == []


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("", "needs BACKLINE_BROKER_URL"),
        (f"redis://:{PASSWORD}@127.0.0.1:1/0", "needs BACKLINE_DATABASE_URL"),
        (f"amqp://me:{PASSWORD}@127.0.0.1", "must look like redis://"),
        (f"redis://:{PASSWORD}/x@127.0.0.1", "must look like redis://"),
    ],
)
def test_a_worker_says_which_setting_it_lacks(backline, monkeypatch, url, said):
    monkeypatch.setenv("BACKLINE_BROKER_URL", url)
    outcome = backline("worker")
    assert outcome.code == 2
    assert said in outcome.err
    assert PASSWORD not in outcome.err
