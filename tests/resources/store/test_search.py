"""Search, the status filter and delete give the same answers on SQLite and on PostgreSQL."""

import random
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from backline import registry
from pipelines.core import listing, search, views
from pipelines.core.listing import ItemFilter
from pipelines.core.scheduling import delay
from pipelines.core.tables import search_texts
from pipelines.core.views import PlainStatus
from pipelines.song_analysis.tables import analysis_jobs
from pipelines.stream_clips import lifecycle as streams
from pipelines.stream_clips.records import FoundSong
from resources import clock
from resources.folding import fold
from resources.limits import budgets
from resources.store import leases
from tests.support.driver import verses
from tests.support.fakes.model_server import error
from tests.support.stored import partitions, tables_with

SONGS = {
    "Катюша.txt": "Расцветали яблони и груши",
    "furusato.lrc": "[ti:故郷]\n[ar:高野辰之]\n[00:01.00]兎追いしかの山 メロディー",
    "wide.txt": "ＬＯＶＥ me, don’t go\nUn café à Łódź",
    "dream.txt": "夢見愛的國度",
}
FOUND_BY = {
    "Катюша.txt": ["катюша", "ЯБЛОНИ  груши"],
    "furusato.lrc": ["furusato", "故郷", "高野", "めろでぃー", "ﾒﾛﾃﾞｨｰ", "ｆｕｒｕ\u3000兎"],
    "wide.txt": ["love", "don't", "CAFE lodz"],
    "dream.txt": ["梦见爱", "國度"],
}


def found(home, size=50, **wanted):
    with home.store.read() as tx:
        page = listing.page(tx, registry.kinds(), ItemFilter(**wanted), size)
    ids = [status.item.id for status in page.statuses]
    return ids + (
        found(home, size, **wanted | {"after": page.more_after}) if page.more_after else []
    )


def test_words_are_found_in_any_form_with_and_without_the_copy(home, backline):
    ids = {}
    for name, text in SONGS.items():
        (backline.folder / name).write_text(text)
        ids[name] = backline.json("song", backline.folder / name, "--detach").item["id"]
    own = ids["wide.txt"]

    for _ in range(2):
        for name, searches in FOUND_BY.items():
            for words in searches:
                assert found(home, words=words) == [ids[name]], words
        for words in (own[:11], own[5:11].upper(), f"{own} love"):
            assert found(home, words=words) == [own]
        for words in (own[7:], "ong-", "song", "love груши", "%", "_", "ひらがな", "'; --"):
            assert found(home, words=words) == [], words
        assert len(found(home, words=" ")) == len(SONGS)
        search.refresh(home, registry.kinds())
    assert backline.json("list", "--search", "ЛОЖЬ").items == []
    assert backline.json("list", "--search", "КАТЮША").item["id"] == ids["Катюша.txt"]
    assert backline.show("катюша")["id"] == ids["Катюша.txt"]


def test_a_search_says_when_it_must_index_first_and_when_nothing_matches(
    home, backline, monkeypatch
):
    monkeypatch.setattr("backline.cli.items._QUIET_SECONDS", 0)
    backline("song", backline.write(verses(1)), "--detach")

    first, second = (backline("list", "--search", words) for words in ("verse", "chorus"))

    assert "Indexing" in first.err and "queued" in first.out
    assert (second.out, second.err) == ("No items match.\n", "")


def test_text_that_changes_is_found_in_its_new_form(home, backline):
    song_id = backline.json("song", backline.write(verses(1), "before.lrc"), "--detach").item["id"]
    request = {"sources": [{"path": "/录制.flv", "content_id": "a"}], "origin": {}, "library": "/l"}
    with home.store.write() as tx:
        streams.create(tx, "stream-1", title="歌回", request=request)
    backline.tick("item_status")
    with home.store.read() as tx:
        assert set(tx.scalars(sa.select(search_texts.c.id))) == {song_id, "stream-1"}

    with home.store.write() as tx:
        song = FoundSong(start_ms=0, end_ms=9, confidence=1, title="晴天", artist="周杰倫")
        streams.save(tx, "stream-1", songs=[song])
        # As a release does that knows of no search.
        changes = {"title": "after", "source": "/after.lrc", "updated_at": clock.now()}
        tx.execute(analysis_jobs.update(), changes)

    assert found(home, words="晴天 周杰伦 录制") == ["stream-1"]
    assert (found(home, words="after"), found(home, words="before")) == ([song_id], [])


def test_a_change_is_indexed_even_if_a_release_without_the_index_has_copied_it(home, backline):
    song_id = backline.json("song", backline.write(verses(1), "before.lrc"), "--detach").item["id"]
    search.refresh(home, registry.kinds())
    with home.store.write() as tx:
        now, text = clock.now(), tx.scalar(sa.select(search_texts.c.text))
        changes = {"title": "after", "source": "/after.lrc", "updated_at": now}
        tx.execute(analysis_jobs.update(), changes)
        tx.execute(search_texts.update(), {"text": text.replace("before", "after"), "as_of": now})

    assert backline.json("list", "--search", "after").item["id"] == song_id


@pytest.mark.parametrize("home", ["sqlite"], indirect=True)
def test_a_long_refresh_pauses_to_let_others_write(home, monkeypatch):
    request, indexed = {"sources": [], "origin": {}, "library": "/l"}, []
    with home.store.write() as tx:
        for number in range(120):
            streams.create(tx, f"stream-{number}", title="歌回", request=request)

    def write_meanwhile(_seconds):
        with home.store.write() as tx:
            indexed.append(tx.scalar(sa.select(sa.func.count(search_texts.c.id))))

    timer = SimpleNamespace(monotonic=time.monotonic, sleep=write_meanwhile)
    monkeypatch.setattr(search, "time", timer)
    monkeypatch.setattr(search, "_WORK_SECONDS", 0)
    search.refresh(home, registry.kinds())

    assert indexed == [0, 50, 100]


@pytest.mark.parametrize("most_candidates", [3, 1000])
def test_the_index_finds_what_reading_every_item_finds(home, monkeypatch, most_candidates):
    monkeypatch.setattr(search, "_MOST_CANDIDATES", most_candidates)
    choose, titles, kinds = random.Random(most_candidates), {}, registry.kinds()
    pieces = [*"ab1晴天のก้_-&'\"*:\\😀  ", "stream-", "and", "not"]
    request = {"sources": [], "origin": {}, "library": "/l"}

    for turn in range(8):
        with home.store.write() as tx:
            for each in (f"stream-{choose.randrange(70):02x}" for _ in range(15)):
                titles[each] = "".join(choose.choices(pieces, k=12))
                streams.create(tx, each, title="", request=request)
                streams.save(tx, each, title=titles[each])
        if turn % 3:
            search.refresh(home, kinds)
        for _ in range(12):
            start = choose.randrange(10)
            typed = choose.choice([*titles.values(), *titles])[start:][: choose.randint(1, 8)]
            with home.store.read() as tx:
                expected = search.matching(tx, kinds, list(titles), typed)
            assert sorted(found(home, size=20, words=typed)) == sorted(expected), typed


def test_the_status_filter_agrees_with_each_items_status(home, backline, model):
    def submit(name, *flags):
        path = backline.write(verses(1, name), f"{name}.lrc")
        return backline.json("song", path, *flags).item["id"]

    done = submit("done")
    model.script = lambda request: error(401)
    submit("failed")
    backline("dismiss", submit("dismissed"))
    working, canceled, paused, waiting, *_ = [submit(name, "--detach") for name in "abcdefg"]
    backline("cancel", canceled)
    with home.store.write() as tx:
        leases.claim(tx, analysis_jobs, working, "a run", 600, mine=True)
        budgets.pause(tx, paused, budgets.Breach("budget_exceeded", "No room."))
        delay(tx, waiting, clock.now() + timedelta(hours=1), "provider_error", "It is down.")
        every = views.statuses(tx, registry.kinds())

    for status in PlainStatus:
        expected = [each.item.id for each in every if each.plain is status]
        assert found(home, size=1, status=status) == expected != [], status
    assert found(home, status="nonsense") == []

    assert backline("delete", *(e.item.id for e in every), "--yes").code == 2
    assert found(home) == [working] and partitions(home, "songs") == []
    assert tables_with(home, done) == {"deleted_items", "model_calls"}


@pytest.mark.parametrize("seed", range(3))
def test_a_part_of_a_text_is_still_a_part_of_it_when_folded(seed):
    choose = random.Random(seed)
    for _ in range(300):
        letters = choose.choices("ΟΔΟΣςİıßǅéＡが㍿ガｶヴ한글乾隆後藉ёЙกั้ ’", k=6)
        start, end = sorted(choose.sample(range(7), 2))
        text = "".join(letters)
        assert fold("".join(letters[start:end])) in fold(text) == fold(text.upper())
