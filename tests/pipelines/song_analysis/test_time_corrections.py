"""A person's times for lines."""

from pathlib import Path

import pytest

SRT = """1
00:00:05,000 --> 00:00:09,000
one for the money

2
00:00:10,000 --> 00:00:14,500
two for the show

3
00:00:15,000 --> 00:00:19,000
one for the money
"""


@pytest.fixture
def correct(backline):
    (backline.folder / "song.srt").write_text(SRT)
    song_id = backline.json("song", backline.folder / "song.srt").item["id"]
    return lambda *flags: backline.json("correct", song_id, *flags)


def times(song):
    return [(line["start_ms"], line["end_ms"], line["timing"]) for line in song["lines"]]


def test_a_time_belongs_to_one_line_and_ends_the_line_before(correct):
    song = correct(3, "--start", "0:13,5", "--end", "16").item

    assert times(song) == [
        (5000, 9000, "file"),
        (10_000, 13_500, "file"),
        (13_500, 16_000, "person"),
    ]
    assert [line["corrected"] for line in song["lines"]] == [[], [], ["time"]]
    assert "00:00:13,500 --> 00:00:16,000" in Path(song["files"]["srt"]).read_text()
    assert times(correct(3, "--start", "14").item)[2] == (14_000, 16_000, "person")
    assert times(correct(3, "--translation", "one").item)[2] == (14_000, 16_000, "person")
    assert times(correct(3, "--clear").item)[1:] == [
        (10_000, 14_500, "file"),
        (15_000, 19_000, "file"),
    ]


def test_a_line_marked_unsung_leaves_the_subtitles_until_it_gets_a_time(correct):
    song = correct(2, "--unsung").item
    assert (song["lines"][1]["sung"], song["warnings"]) == (False, [])
    assert not any("show" in Path(song["files"][name]).read_text() for name in ("srt", "lrc"))

    assert "give --start too" in correct(2, "--end", "12").err
    assert times(correct(2, "--start", "0").item)[1][0] == 0


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--start", "soon"], "not a time"),
        (["--start", "1:75"], "not a time"),
        (["--start", "-3"], "not a time"),
        (["--end", "9.5"], "must end after it starts"),
        (["--unsung", "--start", "3"], "has no --start"),
    ],
)
def test_a_time_that_cannot_be_is_refused(correct, flags, why):
    refused = correct(2, *flags)
    assert refused.code == 2 and why in refused.err
