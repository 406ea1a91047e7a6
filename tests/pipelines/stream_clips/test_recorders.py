from datetime import datetime
from pathlib import Path

import pytest

from pipelines.stream_clips.recorders import Origin, describe, in_order

EVENING = datetime.fromisoformat("2024-03-09T21:05:07")
DAY = datetime.fromisoformat("2024-03-09")


@pytest.mark.parametrize(
    ("path", "streamer", "room", "title", "started_at"),
    [
        ("77-小-鱼/录制-77-20240309-210507-000-歌回-3.0.flv", "小-鱼", "77", "歌回-3.0", EVENING),
        ("78-别人/录制-77-20240309-210507-旧版.flv", None, "77", "旧版", EVENING),
        ("x/录制-77-20240309-210507-000-.flv", None, "77", None, EVENING),
        ("77 - 小鱼/blive_77_2024-03-09-210507.mp4", "小鱼", "77", None, EVENING),
        ("x/小鱼72024-03-09T21_05_07.flv.part", "小鱼7", None, None, EVENING),
        ("抖音/小_鱼/小_鱼_晚安_歌_2024-03-09_21-05-07_002.ts", "小_鱼", None, "晚安_歌", EVENING),
        ("抖音/小_鱼/小_鱼_2024-03-09_21-05-07.ts", "小_鱼", None, None, EVENING),
        ("moved/小鱼_2024-03-09_21-05-07.ts", "小鱼", None, None, EVENING),
        ("moved/小_鱼_2024-03-09_21-05-07.ts", None, None, "小_鱼", EVENING),
        ("Videos/2024-03-09 21-05-07.mkv", None, None, None, EVENING),
        ("x/karaoke 2024.3.9.mp4", None, None, "karaoke 2024.3.9", DAY),
        ("x/2024年3月9日歌回.mp4", None, None, "2024年3月9日歌回", DAY),
        ("x/VID_20240309_210507.mp4", None, None, "VID_20240309_210507", EVENING),
        ("x/room 20241399.flv", None, None, "room 20241399", None),
        ("x/03-09-2024.flv", None, None, "03-09-2024", None),
        ("x/bad\udcff.flv", None, None, "bad\ufffd", None),
    ],
)
def test_a_name_gives_what_it_says_and_no_more(path, streamer, room, title, started_at):
    expected = Origin(streamer=streamer, room=room, title=title, started_at=started_at)
    assert describe(Path(path)) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["录制-7-20241231-235900-500-z.flv", "录制-7-20250101-000100-000-a.flv"],
        ["录制-7-20241231-235900-000-z.flv", "录制-7-20241231-235900-500-a.flv"],
        ["鱼_2024-03-09_23-05-07_009.ts", "鱼_2024-03-09_23-05-07_010.ts"],
        ["2024-03-09 23-59-00.mkv", "blive_7_2024-03-10-000100.flv"],
        ["live.flv", "live (2).flv", "live (10).flv"],
        ["night part2.mp4", "night part10.mp4"],
    ],
)
def test_fragments_are_ordered_by_time_and_part(names):
    paths = [Path(name) for name in names]
    assert in_order(reversed(paths)) == paths


def test_names_that_tell_nothing_keep_the_given_order():
    paths = [Path("opening 9.flv"), Path("2024-03-09 21-05-07.mkv"), Path("encore 1.flv")]
    assert in_order(paths) == paths
