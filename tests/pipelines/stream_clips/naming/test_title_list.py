import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.stream_clips.naming import title_list
from pipelines.stream_clips.naming.songbook import read_songbook
from resources.errors import Refused

BOTH = [("晴天", "周杰伦"), ("群青", "YOASOBI")]
TITLES = [("晴天", None), ("群青", None)]
THREE = [("晴天", "周杰伦"), ("稻香", "周杰伦"), ("群青", "YOASOBI")]


def listed(file):
    return [(entry.title, entry.artist) for entry in read_songbook(file).entries if not entry.sound]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "歌名,歌手,语言\n晴天,周杰伦,国语\n群青,YOASOBI,日语\n", BOTH),
        ("a.csv", "我的歌单;;\n;;\n序号;原唱;歌曲名称\n1;周杰伦;晴天\n;;\n2;YOASOBI;群青", BOTH),
        (
            "a.tsv",
            "曲名\tアーティスト\t長さ\r\n晴天\t周杰伦\t4:29\r\n群青\tYOASOBI\t4:48\r\n",
            BOTH,
        ),
        ("a.csv", "Title,Artist,,Title,Artist\n晴天,周杰伦,,群青,YOASOBI", BOTH),
        ("a.csv", "Track,Song,Artist\n1,《晴天》,周杰伦\n2,群青（钢琴版）,YOASOBI", BOTH),
        ("a.txt", "Title\tArtist\n晴天\t周杰伦\n群青\tYOASOBI", BOTH),
        ("a.csv", 'Song\n"Hello, Kite"\n1989', [("Hello, Kite", None), ("1989", None)]),
        ("a.csv", "1,周杰伦,晴天\n2,周杰伦,稻香\n3,YOASOBI,群青", THREE),
        ("a.csv", "中文,日语\n晴天,群青", TITLES),
        ("a.csv", "晴天\n群青", TITLES),
        ("a.txt", "晴天\n\n群青\n", TITLES),
        ("歌单.txt", "小明的歌单\n【中文】\n1. 晴天\n日语：\n２、群青", TITLES),
        ("歌单.txt", "常唱：晴天、群青", TITLES),
        ("歌单.txt", "周杰伦《晴天》\n「群青」YOASOBI", BOTH),
        ("songs.txt", "晴天 - 周杰伦\n稻香-周杰伦\n群青 / YOASOBI", THREE),
        ("songs.txt", "周杰伦 - 晴天\n周杰伦 - 稻香\nYOASOBI - 群青", THREE),
        ("songs.txt", "Stand by Me\nAC/DC Blues", [("Stand by Me", None), ("AC/DC Blues", None)]),
    ],
)
def test_a_list_gives_its_titles_and_artists(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="")
    assert listed(tmp_path / name) == expected


def test_either_name_can_be_the_title_when_the_order_is_not_given(tmp_path):
    (tmp_path / "songs.txt").write_text("晴天 - 周杰伦\nYOASOBI - 群青")
    songbook = read_songbook(tmp_path / "songs.txt")
    assert [(e.title, e.artist) for title, _ in BOTH for e in songbook.titled(title)] == BOTH


def test_a_folder_may_hold_lists_beside_lyrics(tmp_path):
    (tmp_path / "Kettle.txt").write_text("the kettle sings\nat half past four")
    (tmp_path / "set list.txt").write_text("晴天\n群青")
    assert listed(tmp_path) == TITLES
    assert read_songbook(tmp_path).titled("kettle")[0].sound


NAMES = st.text('ab晴群 ,;"\t', min_size=1).map(lambda name: f"x{' '.join(name.split())}y")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, unique=True), st.sampled_from(",;\t"))
def test_any_table_with_a_header_is_read_back(songs, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("Title", "Artist"), *songs])
    assert title_list.read(text.getvalue(), "a.csv", is_table=True) == songs


@pytest.mark.parametrize(
    "text", ["歌手,语言\n周杰伦,国语\nYOASOBI,日语", "小明,,\n序号,作品,来源\n1,晴天,叶惠美"]
)
def test_a_header_without_a_title_column_is_refused(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(Refused, match="has no column of titles"):
        read_songbook(tmp_path / "a.csv")
