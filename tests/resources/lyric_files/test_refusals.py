"""Files that cannot be used, and the unusual ones that can."""

import os
import threading
from itertools import combinations
from pathlib import Path

import pytest

from resources.errors import Refused
from resources.lyric_files import MAX_BYTES, decode, read_bytes, read_file

UNUSABLE = {
    "blank": (b"\xef\xbb\xbf \r\n", "it is empty"),
    "credits": (b"[ti:x]\n[00:01.00]Lyrics: Anon", "no lyric lines"),
    "binary": (bytes(range(256)) * 4, "binary"),
    "zeros": (bytes(64), "binary"),
    "pdf": (b"%PDF-1.7\n", "PDF"),
    "docx": (b"PK\x03\x04\x14\x00", "DOCX"),
    "rtf": (rb"{\rtf1\ansi la la}", "RTF"),
    "html": (b"\n<!DOCTYPE html><html><p>la", "HTML"),
    "large audio": (b"ID3\x04" + bytes(MAX_BYTES), "audio"),
    "size": (b"a" * (MAX_BYTES + 1), "5 MB"),
    "rows": (b"la\n" * 10_001, "10,000 lines"),
    "stamps": (b"".join(b"[%d:00]" % n for n in range(9_999)) + b"la (x2)", "10,000 lines"),
    "repeat": (b"la (x999999)", "10,000 lines"),
    "section repeat": (b"[Chorus] (x999999)\nla", "10,000 lines"),
    "length": (b"la\n" + b"a" * 2_001, "line 2 is over the limit of 2,000 characters"),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_file_is_refused_in_one_line_with_its_name_and_cause(case):
    data, cause = UNUSABLE[case]
    with pytest.raises(Refused, match=rf"\Amy song.lrc: .*{cause}.*\Z"):
        read_bytes(data, "my\nsong.lrc")


def test_the_limits_themselves_are_allowed():
    assert len(read_bytes("ら\n".encode() * 10_000, "song").lines) == 10_000
    assert len(read_bytes(("[00:01.00]" + "ら" * 2_000).encode(), "song").lines[0].text) == 2_000


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    with pytest.raises(Refused, match="no such file"):
        read_file(tmp_path / "gone.lrc")
    with pytest.raises(Refused, match="is a folder"):
        read_file(tmp_path)


def test_a_file_that_may_not_be_read_is_refused(tmp_path, monkeypatch):
    # File modes do not stop root, who runs the tests in most containers.
    def deny(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "open", deny)
    with pytest.raises(Refused, match="no permission"):
        read_file(tmp_path / "song.lrc")


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files and named pipes")
class TestFilesWithoutAReliableSize:
    def test_a_huge_file_is_not_read_whole(self, tmp_path):
        path = tmp_path / "huge.txt"
        path.touch()
        os.truncate(path, 2**38)
        with pytest.raises(Refused, match="5 MB"):
            read_file(path)
        path.unlink()

    def test_a_named_pipe_is_read(self, tmp_path):
        pipe = tmp_path / "pipe"
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=["夢は".encode()], daemon=True).start()
        assert read_file(pipe).lines[0].text == "夢は"


@pytest.mark.parametrize("encoding", ["klingon", "base64", "rot13", ""])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(Refused, match="not a known encoding"):
        decode(b"la", "song", encoding)


def test_a_named_encoding_is_obeyed_or_refused():
    assert decode("①夢\r\n".encode("cp932"), "song", "Shift-JIS") == ("①夢\n", "cp932", ())
    with pytest.raises(Refused, match="not valid utf-8"):
        decode("夢".encode("cp932"), "song", "utf-8")


def test_big5_signs_are_read_as_windows_writes_them():
    text = "長亭外，古道邊～\n芳草碧連天‧晚風拂柳笛聲殘"
    assert decode(text.encode("cp950"), "song").text == text


def test_a_stray_byte_gives_a_warning_that_names_the_flag():
    data = "兎追いしかの山".encode() + b"\xff" + "小鮒釣りしかの川".encode()
    assert "--encoding" in read_bytes(data, "song").warnings[0]


def test_a_byte_order_mark_outranks_the_flag():
    assert decode("夢".encode("utf-16"), "song", "gbk") == ("夢", "utf-16", ())


def test_a_file_cut_inside_a_character_is_read_with_a_warning():
    lyrics = read_bytes("兎追いしかの山\n小鮒釣りしかの川".encode()[:-1], "song")
    assert lyrics.lines[0].text == "兎追いしかの山"
    assert "--encoding" in lyrics.warnings[0]


@pytest.mark.parametrize("encoding", ["gbk", "cp932", "big5", "euc_jp"])
def test_a_few_lines_in_a_legacy_encoding_are_right_or_give_a_warning(encoding):
    rows = [
        "長亭外",
        "古道邊",
        "芳草碧連天",
        "夕陽山外山",
        "天之涯",
        "月亮",
        "忘れがたき故郷",
        "さくら",
    ]
    for count in (1, 2, 3):
        for chosen in combinations(rows, count):
            data = "\n".join(chosen).encode(encoding, "ignore")
            text, _, warnings = decode(data, "song")
            assert text == data.decode(encoding) or "--encoding" in warnings[0]
