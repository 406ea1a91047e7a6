"""Whatever a file holds, its reader gives storable text or a short refusal in one line."""

import random
import re
import tracemalloc

import pytest

from pipelines.deploys.config import load_config
from pipelines.song_analysis.glossary import read_glossary
from pipelines.stream_clips.naming.chat import Chat, read_chat
from pipelines.stream_clips.naming.songbook import read_songbook
from pipelines.stream_clips.set_list import read_set_list
from resources.errors import Refused
from tests.support.repositories import make_repository

NOT_IN_ONE_LINE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\ud800-\udfff]")
PIECES = (
    *" \t\n\r,;:\"'()[]{}<>/\\-=|#&0a花あ（）《》：、，　~\0\u0301😀²",
    *("inf", "nan", "1e999", "9" * 5000, "[" * 2000, "\\ud83d", "&#xd800;", " - ", "点歌", "Title"),
    *("\\r", "\\u009b", "\u2028", "\x1b", "1:00", "5m", "artist:"),
)


def json_glossary(path):
    """Its escaped line breaks are kept, since stored songs have them in their ids."""
    return [text.splitlines() for entry in read_glossary(path).items() for text in entry]


def song_list(path):
    return [(entry.title, entry.artist) for entry in read_songbook(path).entries]


def set_list(path):
    return [(song.title, song.artist) for song in read_set_list(path, 7_200_000, [])]


def chat(path):
    messages = read_chat(path)
    return [each.text for each in messages], len(Chat(messages).titles_until(9000).entries)


def deploy_config(path):
    return load_config(path).policy.model_dump(mode="json")


def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from texts_in(part)


SAMPLES = {
    "terms.csv": (read_glossary, 'term,translation\n故郷,"home, far"\n兎,hare\n'),
    "terms.txt": (read_glossary, "故郷 = home\n兎 -> hare\n"),
    "terms.json": (json_glossary, '{"故郷": "home", "兎": "hare"}'),
    "songs.csv": (song_list, 'Title,Artist\n晴天,周杰伦\n"Hello, Goodbye",The Beatles\n'),
    "歌单.txt": (song_list, "1. 晴天 - 周杰伦\n2. 《茉莉花》(piano)\n"),
    "set.txt": (
        set_list,
        '3:05 - 7:10  晴天 | artist: 周杰伦 (90% sure)\n2. 10m5s ~ 12:00 "A|B"\n',
    ),
    "set.csv": (set_list, 'start,end,title,artist\n3:05,7:10,"Hello, Goodbye",The Beatles\n'),
    "chat.xml": (chat, '<i><d p="1.5,1" user="a">点歌 晴天</d><sc ts="2">《晴天》</sc></i>'),
    "deploy.toml": (deploy_config, 'repo="."\nport=1\nstart="a"\ncanary=["b"]\nhealth="/"\n'),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    (read, sample), rng, path = SAMPLES[name], random.Random(name), tmp_path / name
    make_repository(tmp_path, {"app.py": ""})  # For the deploy config.
    path.write_bytes(sample.encode())
    assert read(path)

    for _ in range(250):
        text = sample
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice((0, 0, 1, 5)) :]
        path.write_bytes(text.encode())
        try:
            assert not any(map(NOT_IN_ONE_LINE.search, texts_in(read(path)))), text
        except Refused as refusal:
            assert not NOT_IN_ONE_LINE.search(str(refusal)), text


def test_a_stray_quote_in_a_song_list_does_not_swallow_the_later_songs(tmp_path):
    path = tmp_path / "songs.csv"
    path.write_text('Title,Artist\nHeroes,"Bowie\n' + "Yesterday,The Beatles\n" * 10_000)

    assert song_list(path) == [("Heroes", "Bowie"), ("Yesterday", "The Beatles")]


def test_one_wide_row_in_a_song_list_does_not_widen_the_others(tmp_path):
    path = tmp_path / "songs.csv"
    path.write_text("".join(f"Tune {n},Bowie\n" for n in range(1000)) + "a," * 2000)
    read_songbook(path)  # Loads the libraries.

    tracemalloc.start()
    try:
        assert ("Tune 999", "Bowie") in song_list(path)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_table_of_artists_alone_is_not_read_as_titles(tmp_path):
    path = tmp_path / "songs.csv"
    path.write_text("Artist\nBowie\nThe Beatles\n")

    with pytest.raises(Refused, match="no column of titles"):
        song_list(path)


@pytest.mark.parametrize("host", ["a\\u0000", "127..1", "a" * 64, "http://localhost"])
def test_a_deploy_config_with_a_host_that_no_socket_takes_is_refused(tmp_path, host):
    path = tmp_path / "deploy.toml"
    path.write_text(f'{SAMPLES["deploy.toml"][1]}host="{host}"')

    with pytest.raises(Refused, match="`host` is wrong"):
        load_config(path)


def test_the_unchanged_lines_of_a_set_list_are_not_compared_with_every_song(tmp_path, monkeypatch):
    path = tmp_path / "songs.txt"
    path.write_text("".join(f"{n}:00 - {n}:30 Song {n}\n" for n in range(50)))
    known = read_set_list(path, 7_200_000, [])
    monkeypatch.delattr("pipelines.stream_clips.set_list._similarity")

    assert read_set_list(path, 7_200_000, known) == known
