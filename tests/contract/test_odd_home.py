"""A home works in a folder whose name means something else in a URL."""


def test_songs_dagster_and_backups_keep_to_a_home_with_an_odd_name(backline, tmp_path, monkeypatch):
    parent = tmp_path / "homes"
    home = parent / "what? 100%41 #1 [家]"
    monkeypatch.setenv("BACKLINE_HOME", str(home))

    song = backline.json("song", backline.write(["Row the boat"])).item
    assert song["state"] == "succeeded"
    assert len(backline.runs()) == 1
    assert backline("backup", home / "copy?%41.db").code == 0
    assert backline("restore", home / "copy?%41.db").code == 0

    assert backline.show(song["id"])["state"] == "succeeded"
    assert list(parent.iterdir()) == [home]
