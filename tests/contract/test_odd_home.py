"""A home works in a folder whose name means something else in a URL or a glob pattern."""

from tests.support.driver import eventually


def test_songs_and_backups_keep_to_a_home_with_an_odd_name(backline, tmp_path, monkeypatch):
    parent = tmp_path / "homes"
    home = parent / "what? 100%41 #1 [家]"
    monkeypatch.setenv("BACKLINE_HOME", str(home))

    song = backline.json("song", backline.write(["Row the boat"])).item
    assert song["state"] == "succeeded"
    assert len(backline.runs()) == 1
    assert backline("backup", home / "copy?%41.db").code == 0
    assert list(parent.iterdir()) == [home]

    monkeypatch.setenv("BACKLINE_HOME", str(parent / "new?%41"))
    assert backline("restore", home / "copy?%41.db").code == 0
    assert backline.show(song["id"])["state"] == "succeeded"


def test_up_runs_a_song_in_a_home_with_an_odd_name(backline, tmp_path, monkeypatch):
    home = tmp_path / "homes" / "what? 100%41 #1 [家]"
    monkeypatch.setenv("BACKLINE_HOME", str(home))
    backline.up()

    assert backline("song", backline.write(["Row the boat"]), "--detach").code == 0

    eventually(lambda: backline.only_item()["state"] == "succeeded", 200, every=0.5)
    assert list(home.parent.iterdir()) == [home]
    assert not (home / "dagster" / "history").exists()  # Dagster's default storage.
