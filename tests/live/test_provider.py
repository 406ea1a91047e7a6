"""A short song, through a hosted model."""

import pytest


@pytest.mark.timeout(900)
def test_a_short_song_is_translated_and_paid_for_once(backline, provider):
    lyrics = backline.write(["Row, row, row your boat", "Gently down the stream"])
    assert backline("budget", "--tokens", 50_000).code == 0

    done = backline.json("song", lyrics, "--to", "de")

    assert done.code == 0, done.out + done.err
    song = done.item
    assert all(line["translation"] and line["words"] for line in song["lines"])
    assert song["summary"]["theme"]
    assert song["usage"]["calls"] >= 3
    assert backline.json("song", lyrics, "--to", "de").item["usage"] == song["usage"]
