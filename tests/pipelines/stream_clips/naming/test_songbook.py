import pytest

from pipelines.stream_clips.naming.songbook import check_songbook, read_songbook
from resources import lyric_files
from resources.errors import Refused
from tests.support.shared_data import shared_data

WORDS = "the kettle sings, at half past four"


@pytest.mark.parametrize(
    ("name", "text", "title", "artist"),
    [
        ("x.lrc", f"[ti:Kettle]\n[ar:Jo]\n[00:01.00]{WORDS}", "Kettle", "Jo"),
        ("Kettle - Jo.lrc", f"[ti:Kettle]\n[00:01.00]{WORDS}", "Kettle", "Jo"),
        ("Kettle - Jo.lrc", f"[ar:Jo]\n[00:01.00]{WORDS}", "Kettle", "Jo"),
        ("deep/er/03. Jo - Kettle - Live.TXT", WORDS, "Kettle - Live", "Jo"),
        ("99 Kettles.txt", WORDS, "99 Kettles", None),
        ("kettle.lines.csv", f'start,end,lyrics_line\n1.5,3,"{WORDS}"', "kettle", None),
        ("kettle.csv", f"1,5;3,25;{WORDS}", "kettle", None),
        ("kettle.tsv", f"time\ttext\tnote\n0:01\t{WORDS}\t{'longer ' * 9}", "kettle", None),
    ],
)
def test_a_file_gives_its_title_artist_and_words(tmp_path, name, text, title, artist):
    (tmp_path / "plain.txt").write_text(WORDS)
    file = tmp_path / "book" / name
    file.parent.mkdir(parents=True)
    file.write_text(text, encoding="utf-16")
    [entry] = read_songbook(tmp_path / "book").entries
    assert (entry.title, entry.artist) == (title, artist)
    assert entry.sound == read_songbook(tmp_path / "plain.txt").entries[0].sound


def test_unusable_files_are_listed_and_other_files_ignored(tmp_path):
    for name in ("good.txt", "good.license.txt", "._good.txt", "good.mp3"):
        (tmp_path / name).write_text(WORDS)
    (tmp_path / "empty.lrc").touch()
    (tmp_path / "untimed.csv").write_text("Title,Artist\n")
    songbook = read_songbook(tmp_path)
    assert [entry.title for entry in songbook.entries] == ["good"]
    empty, untimed = songbook.skipped
    assert "empty.lrc: it is empty" in empty
    assert "untimed.csv: it has no titles and no timed lines" in untimed


@pytest.mark.parametrize("read", [read_songbook, check_songbook])
def test_a_songbook_without_lyrics_is_refused(tmp_path, read):
    with pytest.raises(Refused, match="does not exist"):
        read(tmp_path / "missing")
    with pytest.raises(Refused, match=r"must end in .*\.lrc"):
        read(tmp_path)
    (tmp_path / "empty.lrc").touch()
    with pytest.raises(Refused, match="it is empty"):
        read(tmp_path)


def test_the_check_reads_no_further_than_the_first_usable_file(tmp_path, monkeypatch):
    (tmp_path / "a.lrc").touch()
    for name in ("b.txt", "c.txt"):
        (tmp_path / name).write_text(WORDS)
    read, read_file = [], lyric_files.read_file
    monkeypatch.setattr(lyric_files, "read_file", lambda f: read.append(f.name) or read_file(f))
    check_songbook(tmp_path)
    assert read == ["a.lrc", "b.txt"]


def test_a_folder_of_audio_with_timed_lines_is_a_songbook():
    songbook = read_songbook(shared_data("data/audio/song"))
    assert (len(songbook.entries), songbook.skipped) == (10, ())
