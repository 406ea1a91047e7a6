"""Whatever a file holds, its reader gives storable text or a short refusal in one line."""

import json
import random

import pytest

from pipelines.deploys.config import load_config
from pipelines.song_analysis.glossary import read_glossary
from pipelines.stream_clips.naming.chat import Chat, read_chat
from pipelines.stream_clips.naming.songbook import read_songbook
from resources.errors import Refused

PIECES = (
    *" \t\n\r,;:\"'()[]{}<>/\\-=|#&0a花あ（）《》：、，　~\0\u0301😀²",
    *("inf", "nan", "1e999", "9" * 5000, "[" * 2000, "\\ud83d", "&#xd800;", " - ", "点歌", "Title"),
)


def song_list(path):
    return [(entry.title, entry.artist) for entry in read_songbook(path).entries]


def chat(path):
    messages = read_chat(path)
    return [each.text for each in messages], len(Chat(messages).titles_until(9000).entries)


def deploy_config(path):
    return load_config(path).model_dump(mode="json")


SAMPLES = {
    "terms.csv": (read_glossary, 'term,translation\n故郷,"home, far"\n兎,hare\n'),
    "terms.txt": (read_glossary, "故郷 = home\n兎 -> hare\n"),
    "terms.json": (read_glossary, '{"故郷": "home", "兎": "hare"}'),
    "songs.csv": (song_list, 'Title,Artist\n晴天,周杰伦\n"Hello, Goodbye",The Beatles\n'),
    "歌单.txt": (song_list, "1. 晴天 - 周杰伦\n2. 《茉莉花》(piano)\n"),
    "chat.xml": (chat, '<i><d p="1.5,1" user="a">点歌 晴天</d><sc ts="2">《晴天》</sc></i>'),
    "deploy.toml": (deploy_config, 'repo="."\nport=1\nstart="a"\ncanary=["b"]\nwindow_tasks=2\n'),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    (read, sample), rng, path = SAMPLES[name], random.Random(name), tmp_path / name
    for _ in range(250):
        text = sample
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice((0, 0, 1, 5)) :]
        path.write_bytes(text.encode())
        try:
            assert b"\\u0000" not in json.dumps(read(path), ensure_ascii=False).encode(), text
        except Refused as refusal:
            assert str(refusal).isprintable() or "　" in str(refusal), text


def test_a_stray_quote_in_a_song_list_does_not_swallow_the_later_songs(tmp_path):
    path = tmp_path / "songs.csv"
    path.write_text('Title,Artist\nHeroes,"Bowie\n' + "Yesterday,The Beatles\n" * 10_000)

    assert song_list(path) == [("Heroes", "Bowie"), ("Yesterday", "The Beatles")]


def test_a_table_of_artists_alone_is_not_read_as_titles(tmp_path):
    path = tmp_path / "songs.csv"
    path.write_text("Artist\nBowie\nThe Beatles\n")

    with pytest.raises(Refused, match="no column of titles"):
        song_list(path)
