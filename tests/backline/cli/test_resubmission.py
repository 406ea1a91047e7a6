"""Submitting a known item again keeps the options that are left unset."""

import json
import wave
from pathlib import Path

import pytest

from pipelines.agent_org.records import Task
from pipelines.song_analysis.records import SongRecord
from pipelines.stream_clips.records import Stream
from tests.support.driver import verses
from tests.support.repositories import make_repository


def stored(home, record, item):
    with home.store.read() as tx:
        return record.load(tx, item["id"])


def test_a_song_keeps_its_folder_and_its_audio(backline, home, tmp_path):
    lyrics, audio = backline.write(verses(1)), tmp_path / "song.wav"
    with wave.open(str(audio), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16_000))
    first = backline.json("song", lyrics, "--out", tmp_path / "a").item

    with_audio = backline.json("song", "-", "--audio", audio, stdin=lyrics.read_bytes()).item

    assert with_audio["files"] == first["files"]
    assert "data:audio" in Path(first["files"]["html"]).read_text()

    backline("song", lyrics, "--out", tmp_path / "b")
    backline("song", lyrics)
    record = stored(home, SongRecord, first)
    assert (record.out_dir, record.audio) == (tmp_path / "b", audio)


def test_a_stream_keeps_every_option_over_the_settings(backline, home, model, monkeypatch):
    pytest.importorskip("faster_whisper")
    folder = backline.folder
    (folder / "a.flv").write_bytes(b"FLV")
    for name in ("mine", "usual"):
        (folder / name).mkdir()
        (folder / name / "song.txt").write_text("\n".join(verses(8)))
    monkeypatch.setenv("BACKLINE_SONGBOOK", str(folder / "usual"))
    cookies = [{"name": name, "value": "made-up"} for name in ("SESSDATA", "bili_jct")]
    (folder / "login.json").write_text(json.dumps({"cookie_info": {"cookies": cookies}}))
    monkeypatch.setenv("BACKLINE_BILIBILI_COOKIES", str(folder / "login.json"))
    command = ("stream", folder / "a.flv", "--detach")
    paths = ("--songbook", folder / "mine", "--out", folder / "library")
    others = ("--model", "other", "--publish", "bilibili", "--full-video", "BV1xx411c7mD")
    item = backline.json(*command, *paths, *others, "--review").item
    before = stored(home, Stream, item).request

    assert backline(*command).code == 0

    assert stored(home, Stream, item).request == before
    assert (before.songbook, before.model) == (folder / "mine", "other")


def test_a_task_merges_and_leaves_the_sandbox_only_if_asked_again(backline, home, model, tmp_path):
    repo = make_repository(tmp_path / "repo", {"a.txt": "a"})
    command = ("task", "A goal", "--repo", repo, "--detach")
    item = backline.json(*command, "--merge", "--no-sandbox").item

    assert backline.json(*command).item["id"] == item["id"]

    request = stored(home, Task, item).request
    assert (request.merge, request.confined) == (False, True)
