import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.stream_clips.doubts import Doubt
from pipelines.stream_clips.set_list import read_set_list, to_text
from pipelines.stream_clips.songs import StreamSong
from resources.clock import clock_time
from resources.errors import Refused

DURATION_MS = 7_200_400
FIRST = StreamSong(
    start_ms=61_234, end_ms=250_987, confidence=0.873, title="晴天", artist="Jo", named_by="model"
)
SECOND = StreamSong(start_ms=300_500, end_ms=480_001, confidence=0.6)
KNOWN = [FIRST, SECOND]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "songs.txt").write_bytes(text.encode(encoding))
        return read_set_list(tmp_path / "songs.txt", DURATION_MS, KNOWN)

    return read


def test_clock_time_always_has_hours():
    assert [clock_time(ms) for ms in (0, 59_999, 3_723_000)] == ["0:00:00", "0:00:59", "1:02:03"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_unchanged_list_gives_the_known_songs(read, encoding):
    assert read(to_text(KNOWN).replace("\n", "\r\n"), encoding) == KNOWN


def test_a_list_saved_in_gbk_keeps_its_titles(read):
    titles = ["晴天", "七里香", "稻香", "后来", "小幸运", "月亮代表我的心"]
    text = "".join(f"{n}:00 - {n}:50 {title}\r\n" for n, title in enumerate(titles, 1))
    assert [song.title for song in read(text, "gbk")] == titles


PIECES = ["/", "#", "|", " - ", "1.", "22", "4:44", "1:00 - 2:00", "🎤", '"', ",", ";", "《", "》"]
PIECES += [
    "(",
    ")",
    "(9% sure)",
    "artist:",
    "start",
    "end",
    "3分",
    "：",
    "歌",
    "a",
    " ",
    "\t",
    "\n",
]
names = st.none() | st.text(max_size=20) | st.lists(st.sampled_from(PIECES)).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.tuples(st.integers(1000, 900_000), st.floats(0, 1), names, names), max_size=4))
def test_any_songs_survive_the_round_trip(tmp_path_factory, rows):
    songs = []
    for length, confidence, title, artist in rows:
        start = songs[-1].end_ms if songs else 0
        times = {"start_ms": start, "end_ms": start + length}
        songs.append(StreamSong(**times, confidence=confidence, title=title, artist=artist))
    path = tmp_path_factory.getbasetemp() / "songs.txt"
    path.write_text(to_text(songs), encoding="utf-8")
    assert read_set_list(path, DURATION_MS, songs) == songs


@pytest.mark.parametrize(
    "title",
    ["AC/DC", "#1", "a | b", "A - B", "1999", "4:44", "1:00 - 2:00", "🎤", '"Hi", you', "- x"],
)
def test_an_awkward_title_is_read_from_the_text_itself(read, title):
    [song] = read(to_text([SECOND.model_copy(update={"title": title})]))
    assert (song.title, song.artist) == (title, None)


def test_a_changed_time_is_sure_and_keeps_the_rest(read):
    songs = read(to_text(KNOWN).replace("0:04:10", "4:20"))
    assert songs == [FIRST.model_copy(update={"end_ms": 260_000, "confidence": 1}), SECOND]


def test_a_changed_title_is_the_persons(read):
    songs = read(to_text(KNOWN).replace("晴天", "雨天").replace("(60% sure)", "(60% sure) New"))
    assert songs == [
        FIRST.model_copy(update={"title": "雨天", "named_by": "person"}),
        SECOND.model_copy(update={"title": "New", "named_by": "person"}),
    ]


def test_a_deleted_title_is_not_replaced_by_the_artist(read):
    song = read(to_text(KNOWN).replace("晴天", ""))[0]
    assert (song.title, song.artist, song.named_by) == (None, "Jo", None)


def test_rows_may_be_deleted_added_and_out_of_order(read):
    added = StreamSong(
        start_ms=600_000, end_ms=700_000, confidence=1, title="Last", named_by="person"
    )
    assert read("10:00 - 11:40 Last\n" + to_text([SECOND])) == [SECOND, added]


@pytest.mark.parametrize("text", ["", "\n \n", to_text([]), "# 1:00 - 2:00 no\n#1:00 - 2:00\n,,,"])
def test_an_emptied_list_has_no_songs(read, text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("time", "ms"),
    [
        ("1:02:03", 3_723_000),
        ("62:03", 3_723_000),
        ("3:05.5", 185_500),
        ("00:03:05,250", 185_250),
        ("1h2m3s", 3_723_000),
        ("1h 2m 3s", 3_723_000),
        ("3m05", 185_000),
        ("185s", 185_000),
        ("3分05秒", 185_000),
        ("1小时2分3秒", 3_723_000),
        ("３：０５", 185_000),
    ],
)
def test_times_are_read_as_people_write_them(read, time, ms):
    assert read(f"{time} - 1:30:00 x")[0].start_ms == ms
    assert read(f"0:01 - {time} x")[0].end_ms == ms


@pytest.mark.parametrize(
    "row",
    [
        *(
            f"13:05{gap}17:10 My 2 Cents"
            for gap in ["-", " – ", "——", "~", "～", " --> ", "\t", " "]
        ),
        "3. 13:05 - 17:10 - My 2 Cents",
        "3 13:05 - 17:10: My 2 Cents",
        "03 My 2 Cents 13:05 - 17:10",
        "(3) My 2 Cents (13:05 - 17:10)",
        "３、《My 2 Cents》 13:05到17:10",
        "- [13:05] - [17:10] My 2 Cents",
        "【13:05-17:10】My 2 Cents",
        "My 2 Cents - 13:05 - 17:10",
        "| 13:05 | 17:10 | My 2 Cents |",
        "3\t0:13:05\t0:17:10\t0:04:05\tMy 2 Cents\t\t0.9",
        '13:05,17:10,"My 2 Cents",,',
        "My 2 Cents;13:05;17:10",
        '"13:05 - 17:10  My 2 Cents",,',
        "#\tArtist\tTitle\tStart\tEnd\tNote\n1\t\tMy 2 Cents\t13:05\t17:10\tgood",
    ],
)
def test_rows_are_read_as_people_lay_them_out(read, row):
    [song] = read(row)
    assert (song.start_ms, song.end_ms) == (785_000, 1_030_000)
    assert (song.title, song.artist) == ("My 2 Cents", None)


def test_a_table_without_titles_does_not_take_the_artist_for_one(read):
    [song] = read("start,end,artist\n13:05,17:10,Jo")
    assert (song.title, song.artist) == (None, "Jo")


def test_the_length_that_a_player_shows_is_the_end(read):
    assert read("1:58:00 - 2:00:01")[0].end_ms == DURATION_MS


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7:10 - 3:05 x", "not after its start"),
        ("3:05:00 - 7:10:00 x", "recording ends at 2:00:00"),
        ("Just a title", "needs a start and an end"),
        ("3:05 Only a start", "needs a start and an end"),
        ("3.05 - 7.10 x", "3.05 could be minutes or seconds"),
        ("185 - 7:10 x", "185 could be minutes or seconds"),
        ("3:75 - 7:10 x", "3:75 is not a valid time"),
        ("1:00 - 2:00 a 3:00 - 4:00 b", "one song on a line"),
        ("22 3:05 - 7:10", "a title or a number"),
        ("#2 3:05 - 7:10 x", "a comment or a number"),
        ("Encore 3:05 - 7:10 x", "both sides"),
        ("3:05 - 7:10 a | b | c", "more than a title and an artist"),
        ("0:10 - 0:50 again", "same times as line 1"),
    ],
)
def test_an_unusable_row_is_refused_with_its_line_and_cause(read, row, cause):
    with pytest.raises(Refused, match=rf"songs\.txt, line 3 .*{cause}"):
        read(f"0:10 - 0:50\n\n{row}")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(Refused, match="cannot be read"):
        read_set_list(tmp_path / "songs.txt", DURATION_MS, KNOWN)


def test_doubts_are_comments_that_stay_with_a_song_until_it_is_changed(tmp_path):
    hole = Doubt(code="hole", at_ms=65_000)
    songs = [
        StreamSong(start_ms=at, end_ms=at + 90_500, confidence=0.9).with_doubts(hole)
        for at in (10_000, 200_000, 400_000)
    ]
    text = to_text(songs)
    assert text.count("#   Check: 0:01:05  Part of the recording is missing here.\n") == 3
    path = tmp_path / "songs.txt"
    path.write_text(text.replace("0:03:20", "0:03:25").replace("0:08:10", "0:08:10 Title"))
    assert [song.doubts for song in read_set_list(path, 600_000, songs)] == [(hole,), (), ()]
