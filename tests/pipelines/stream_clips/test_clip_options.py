from pathlib import Path

import pytest
from tinytag import TinyTag

from tests.pipelines.stream_clips.stream_json import recut, starts
from tests.support.fakes.whisper_server import refusal, transcript
from tests.support.recordings import ffmpeg, loudness_of, second_heard, seen, sound_in


def runs(stream):
    return [starts(stream, name) for name in ("transcribe", "song_detect", "split")]


def test_options_given_later_cut_again_and_nothing_else(backline, tones, endpoint):
    first = recut(backline, backline.json("stream", tones).item, "0:05 - 0:12 One").item
    options = ("--loudness", -20, "--fade", 1, "--padding", 2, "--audio-format", "mp3")

    stream = backline.json("stream", tones, *options).item

    [song] = stream["songs"]
    clip, audio = Path(song["clip"]), Path(song["audio"])
    assert (stream["id"], song["start_ms"], runs(stream)) == (first["id"], 5000, [1, 1, 2])
    assert (seen(clip)[0][1], seen(clip)[-1][1]) == pytest.approx((3, 14), abs=0.2)
    assert [loudness_of(path)[0] for path in (clip, audio)] == pytest.approx([-20, -20], abs=0.5)
    assert abs(sound_in(clip)[:400]).max() < 0.01
    tags = TinyTag.get(audio)
    assert (tags.title, tags.artist, tags.album, tags.year) == ("One", "Miku", "歌回", "2026")

    assert runs(backline.json("stream", tones, *options).item) == [1, 1, 2]
    [song] = backline.json("stream", tones, "--padding", 0, "--audio-format", "flac").item["songs"]
    assert seen(Path(song["clip"]))[0][1] == pytest.approx(5, abs=0.2)
    assert loudness_of(Path(song["audio"]))[0] == pytest.approx(-20, abs=0.5)
    assert [path.name for path in audio.parent.iterdir()] == ["01 One.flac"]


def test_another_sound_track_starts_a_fruitless_search_again(backline, tones, endpoint, tmp_path):
    silence = (
        "-f",
        "lavfi",
        "-t",
        "20",
        "-i",
        "anullsrc",
        "-map",
        "0:v",
        "-map",
        "1",
        "-map",
        "0:a",
    )
    ffmpeg("-i", tones, *silence, "-c:v", "copy", "-c:a", "aac", both := tmp_path / "both.mkv")
    assert (backline.json("stream", both).item["reason"], endpoint.uploads) == ("no_songs", [])

    wrong = backline.json("stream", both, "--sound-track", 3).item
    assert "no sound track 3: it has 2" in wrong["message"]
    stream = backline.json("stream", both, "--sound-track", 2).item

    assert (runs(stream), len(endpoint.uploads)) == ([2, 2, 0], 1)
    [song] = recut(backline, stream, "0:05 - 0:09 One").item["songs"]
    assert second_heard(sound_in(Path(song["clip"])), 1.5) == 6


def test_another_language_or_a_songbook_names_songs_and_keeps_the_cuts(
    backline, tones, endpoint, tmp_path, monkeypatch
):
    stream = recut(backline, backline.json("stream", tones).item, "0:06 - 0:12").item
    endpoint.replies.append(transcript((1, 5, "来个情天")))
    (titles := tmp_path / "titles.csv").write_text("歌名,歌手\n晴天,周杰伦\n", encoding="utf-8")

    stream = backline.json("stream", tones, "--language", "zh-TW").item
    assert [upload.form.get("language") for upload in endpoint.uploads] == [None, "zh"]
    monkeypatch.setattr("pipelines.stream_clips.naming.chat.MAX_MESSAGES", 1)
    tones.with_suffix(".xml").write_text('<d p="1">hi</d>' * 2)
    stream = backline.json("stream", tones, "--songbook", titles).item

    notes = {step["name"]: step["message"] for step in stream["steps"]}
    assert notes["song_detect"] == f"Only the first 1 chat messages of {tones.stem}.xml were read."
    [song] = stream["songs"]
    assert (song["start_ms"], song["title"], song["artist"]) == (6000, "晴天", "周杰伦")
    assert (Path(song["clip"]).name, len(endpoint.uploads)) == ("01 晴天.mp4", 2)
    assert backline.json("resume", stream["id"]).item["songs"] == [song]


def test_a_hosted_transcription_counts_against_the_budgets(backline, tones, endpoint):
    backline("budget", "--usd", 0.001, "--per", "month")
    paused = backline.json("stream", tones).item
    assert (paused["reason"], endpoint.uploads) == ("budget_exceeded", [])

    endpoint.replies.append(refusal(400, "Not today"))
    backline("budget", "--usd", 0.003, "--per", "month")
    assert backline.json("resume", paused["id"]).item["usage"]["usd"] == 0
    stream = backline.json("retry", paused["id"]).item

    assert stream["reason"] == "no_songs"
    assert stream["usage"]["usd"] == pytest.approx(20 / 60 * 0.006, rel=0.02)
