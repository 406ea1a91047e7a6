import os

import pytest

from pipelines.core.inbox import dismiss_file
from pipelines.song_analysis import submission
from resources.errors import MissingExtra
from tests.support.driver import verses
from tests.support.fakes.webhook import Webhook


@pytest.fixture
def inbox(home):
    (home.inbox / "songs").mkdir(parents=True)
    return home.inbox / "songs"


@pytest.fixture
def look(backline, later):
    """Let time pass, tick the sensor, and return the items."""

    def look(times=1):
        for _ in range(times):
            later(seconds=10)
            backline.tick("inbox")
        return backline.json("list").items

    return look


def test_a_file_is_taken_once_and_only_when_it_has_stopped_growing(backline, inbox, look):
    path = inbox / "slow.txt"
    for count in (1, 2, 3):
        path.write_text("\n".join(verses(count)))
        assert look() == []

    (song,) = look()

    assert (song["state"], len(song["lines"])) == ("queued", 3)
    backline("cancel", song["id"])
    os.utime(path, (1, 1))
    assert [item["state"] for item in look(3)] == ["canceled"]
    assert path.read_text() == "\n".join(verses(3))


def test_a_bad_file_is_reported_left_as_it_is_and_taken_once_mended(backline, inbox, look):
    bad, note = inbox / "photo.lrc", inbox / "photo.lrc.refused.txt"
    bad.write_bytes(bytes(range(256)))
    (inbox / "good.txt").write_text("A line to sing")

    assert len(look(4)) == 1

    assert bad.read_bytes() == bytes(range(256))
    assert "binary" in note.read_text()
    assert "photo.lrc" in backline("list").out
    assert backline.json("report").item["needs_a_person"][0]["reason"] == "file_refused"
    bad.write_text("Another line to sing")
    assert len(look(2)) == 2
    assert not note.exists()
    assert "Refused" not in backline("list").out


def test_folders_and_odd_names_are_taken_and_unfinished_downloads_are_not(inbox, look):
    (inbox / "album").mkdir()
    names = ["album/a.txt", os.fsdecode(b"caf\xe9.txt"), ".hidden.txt", "b.lrc.crdownload"]
    for name, line in zip(names, verses(4), strict=True):
        (inbox / name).write_text(line)

    assert sorted(song["lines"][0]["text"] for song in look(2)) == verses(2)


@pytest.mark.parametrize("error", [MissingExtra("Reading it", "streams"), ZeroDivisionError()])
def test_an_error_that_is_not_a_files_fault_leaves_it_new_and_spares_the_rest(
    inbox, look, later, monkeypatch, error
):
    submit = submission.submit_dropped_file

    def fails_for_one(home, path):
        if path.name == "a.txt":
            raise error
        return submit(home, path)

    for name, line in zip("ab", verses(2), strict=True):
        (inbox / f"{name}.txt").write_text(line)
    with monkeypatch.context() as patch:
        patch.setattr(submission, "submit_dropped_file", fails_for_one)
        assert [song["title"] for song in look(2)] == ["b"]

    later(minutes=1)
    assert {song["title"] for song in look()} == {"a", "b"}
    assert not list(inbox.glob("*.refused.txt"))


def test_a_wrong_setting_is_not_blamed_on_a_file(backline, inbox, look, monkeypatch):
    (inbox / "a.txt").write_text(*verses(1))
    monkeypatch.setenv("BACKLINE_TO", "no such language")
    assert look(2) == []
    assert "a.txt waits. BACKLINE_TO" in backline.tick("inbox").done

    monkeypatch.setenv("BACKLINE_TO", "en")

    assert [song["title"] for song in look()] == ["a"]


def test_a_wrong_setting_that_holds_up_files_is_notified_once(backline, inbox, look, monkeypatch):
    for name, line in zip("ab", verses(2), strict=True):
        (inbox / f"{name}.txt").write_text(line)
    monkeypatch.setenv("BACKLINE_TO", "no such language")
    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        for _ in range(3):
            look()
            backline.tick("notify")

    (told,) = webhook.received
    assert told["text"].startswith("a.txt waits in the inbox. BACKLINE_TO")


def test_a_deleted_songs_file_is_taken_again_only_with_new_content(backline, inbox, look):
    (path := inbox / "song.txt").write_text("A line to sing")
    (song,) = look(2)
    backline("delete", song["id"], "--yes")

    assert look(2) == []
    os.utime(path, (1, 1))
    assert look(3) == []
    path.write_text("A line to ring")
    assert [item["lines"][0]["text"] for item in look(3)] == ["A line to ring"]


def test_a_dismissed_file_is_reported_again_when_it_changes(backline, home, inbox, look):
    (bad := inbox / "photo.lrc").write_bytes(bytes(range(256)))

    def is_reported():
        look(2)
        return bool(backline.json("report").item["needs_a_person"])

    assert is_reported()
    dismiss_file(home, "songs", "photo.lrc")
    assert not is_reported() and bad.exists()
    bad.write_bytes(bytes(range(200)))
    assert is_reported()
