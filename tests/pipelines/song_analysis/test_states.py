"""The machines of a song: real work reaches every edge, and nothing else can happen."""

import threading

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipelines.core import commands
from pipelines.core.kind import Item
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.states import SONG, SONG_STEP, SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.store import leases
from resources.store.machines import UndocumentedMove, move
from resources.store.tables import events
from tests.support.driver import eventually, verses
from tests.support.fakes.model_server import error


def state_of(home, song_id):
    with home.store.read() as tx:
        return tx.scalar(sa.select(analysis_jobs.c.state).filter_by(id=song_id))


def test_real_work_reaches_every_edge_of_both_machines(backline, model, home, later, monkeypatch):
    def queue(name, lines=None):
        path = backline.write(lines or verses(2, of=name), f"{name}.lrc")
        return backline.json("song", path, "--detach").item["id"]

    def run(song_id, script=lambda request: None):
        later(seconds=5)
        model.behave()
        model.script = script
        return backline.json("retry", song_id).item["state"]

    def cancel(song_id):
        commands.cancel(home, Item(SONGS, song_id))

    song = queue("flaky")
    assert run(song, lambda r: error(500) if r.line == verses(1, "flaky")[0] else None) == "partial"
    assert run(song) == "succeeded"
    assert backline("redo", song, 1).code == 0

    song = queue("hopeless")
    assert run(song, lambda request: error(400)) == "failed"
    assert run(song, lambda request: error(401)) == "failed"

    def correct(*flags):
        return backline.json("correct", song, 1, *flags).item["state"]

    song = queue("typed", verses(1, "typed"))
    assert run(song, lambda request: error(400)) == "failed"
    assert correct("--translation", "Mine") == "partial"
    assert run(song) == "succeeded"
    assert (correct("--clear"), correct("--translation", "Mine")) == ("partial", "succeeded")
    assert correct("--clear") == "partial"
    assert run(song, lambda request: error(400)) == "failed"
    assert correct("--translation", "Mine") == "succeeded"

    song = queue("stopped")
    cancel(song)
    stuck = threading.Event()
    assert run(song, lambda request: cancel(song) or stuck.wait()) == "canceled"
    stuck.set()
    assert run(song, lambda request: None if request.line else cancel(song)) == "canceled"

    song = queue("limited")
    no_credit = error(402)
    assert run(song, lambda request: None if request.line else no_credit) == "running"
    cancel(song)

    # Looking thousands of lines up takes long enough to act while the song is being planned.
    monkeypatch.setenv("BACKLINE_MAX_CRASHES", "1")
    song = queue("long", [f"{n}番の夢は今もめぐりて忘れがたき故郷" for n in range(9000)])
    for interrupt in ("cancel", "kill"):
        worker = backline.start("retry", song)
        eventually(lambda: state_of(home, song) == "planning")
        if interrupt == "cancel":
            cancel(song)
            assert worker.finish().code == 130
        else:
            worker.kill()
            worker.wait()
            backline.tick("rescue")
    assert state_of(home, song) == "failed"

    song = queue("unlucky")  # Its worker dies between taking the lease and its first step.
    with home.store.write() as tx:
        leases.claim(tx, SONGS.table, song, "a dead run", -1, mine=False)
        leases.mark_started(tx, "a dead run")
    backline.tick("rescue")

    song = queue("unaffordable", verses(80, "a long song"))
    backline("budget", "--tokens", 1)
    assert run(song) == "running"

    with home.store.read() as tx:
        for machine in (SONG, SONG_STEP):
            pairs = sa.select(events.c.from_state, events.c.to_state).filter_by(
                machine=machine.name
            )
            assert {tuple(pair) for pair in tx.execute(pairs)} == set(machine.edges)


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(wishes=st.lists(st.sampled_from(SongState), max_size=25))
def test_only_documented_moves_happen_and_each_leaves_one_event(backline, home, wishes):
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    with home.store.write() as tx, tx.begin_nested() as trial:
        first_new = tx.scalar(sa.select(sa.func.max(events.c.id))) + 1
        state, made = SongState.QUEUED, []
        for wish in wishes:
            if (state, wish) in SONG.edges:
                move(tx, SONG, song_id, state, wish)
                made.append((state, state := wish))
            else:
                with pytest.raises(UndocumentedMove):
                    move(tx, SONG, song_id, state, wish)

        recorded = sa.select(events.c.from_state, events.c.to_state).where(events.c.id >= first_new)
        assert tx.execute(recorded.order_by(events.c.id)).all() == made
        assert tx.scalar(sa.select(analysis_jobs.c.state)) == state
        trial.rollback()
