"""A song's times, player and cards belong to one recording. The aligner's answers are scripted."""

from pathlib import Path

import pytest

from pipelines.song_analysis import exports, timing
from pipelines.song_analysis.result import Line, Song
from resources import alignment
from resources.alignment import Alignment, LineTime, LyricsNotHeard
from resources.media.containers import probe
from resources.media.snippets import sound_as_mp3
from tests.pipelines.song_analysis.test_aligning import ffmpeg

WORDS = ["one for the money", "two for the show"]


def found(*spans, timing="heard"):
    lines = tuple(LineTime(start_ms=start, end_ms=end, timing=timing) for start, end in spans)
    return Alignment(lines=lines, quality=1, model="scripted")


@pytest.fixture
def recording(backline, monkeypatch):
    """Make a recording whose first line starts 4 s before its end. A shorter one has no words."""

    def align(media, *_):
        if (start := (round(probe(media).duration_ms / 1000) - 4) * 1000) < 0:
            raise LyricsNotHeard
        return found((start, start + 1000), (start + 2000, start + 3000))

    def make(name, seconds):
        ffmpeg("-y", "-f", "lavfi", "-i", "sine", "-t", seconds, backline.folder / name)
        return backline.folder / name

    monkeypatch.setattr(alignment, "align", align)
    return make


def starts(song):
    return [line["start_ms"] for line in song["lines"]]


def has_player(song):
    return "<audio" in Path(song["files"]["html"]).read_text()


def test_a_recording_that_no_browser_plays_is_aligned_and_gets_a_player(backline, recording):
    command = ("song", backline.write(WORDS), "--audio", recording("live.flv", 5))
    assert "not audio that a browser plays" in backline(*command).err

    song = backline.json(*command, "--align").item

    assert (song["state"], starts(song), has_player(song)) == ("succeeded", [1000, 3000], True)
    assert backline.json(*command, "--align").item["history"] == song["history"]


@pytest.mark.parametrize("suffix", [".ts", ".flv", ".mkv"])
def test_the_copy_of_a_sound_that_starts_late_keeps_the_videos_times(tmp_path, suffix):
    video, copy = tmp_path / f"live{suffix}", tmp_path / "copy.mp3"
    picture = ["-f", "lavfi", "-i", "color=s=32x32:r=25:d=4"]
    ffmpeg(*picture, "-itsoffset", 3, "-f", "lavfi", "-i", "sine=d=1", "-c:a", "aac", video)

    copy.write_bytes(sound_as_mp3(video, 60))

    assert probe(copy).duration_ms == pytest.approx(4000, abs=250)


def test_times_follow_the_recording_and_a_persons_hold_only_for_theirs(backline, recording):
    command = ("song", backline.write(WORDS), "--audio")
    studio, live = recording("studio.wav", 5), recording("live.wav", 9)
    song_id = backline.json(*command, studio, "--align").item["id"]
    backline("correct", song_id, 1, "--start", "0.5")

    refused = backline("export", song_id, "--audio", live)
    assert refused.code == 2 and "timed from studio.wav" in refused.err
    assert starts(backline.json(*command, live).item) == [5000, 7000]
    assert starts(backline.json(*command, studio).item) == [500, 3000]
    moved = studio.rename(studio.with_name("moved.wav"))
    assert backline("export", song_id, "--audio", moved).code == 0
    assert starts(backline.json(*command, moved).item) == [500, 3000]
    assert starts(backline.json(*command, recording("moved.wav", 6)).item) == [2000, 4000]


def test_another_songs_recording_does_not_stay_as_the_player(backline, recording):
    command = ("song", backline.write(WORDS))
    refused = backline.json(*command, "--audio", recording("other.wav", 2), "--align").item
    assert refused["reason"] == "lyrics_not_heard"

    song = backline.json(*command).item

    assert (song["state"], has_player(song)) == ("succeeded", False)


def song_of(texts):
    lines = (Line(number=n, text=text, state="succeeded") for n, text in enumerate(texts, 1))
    return Song(id="song-1", title="A", language="en", to="zh", model=None, lines=tuple(lines))


def test_a_whole_concert_is_refused_before_anything_is_stored(backline):
    audio = backline.folder / "concert.flac"
    ffmpeg("-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono", "-t", 31 * 60, audio)
    outcome = backline("song", backline.write(WORDS), "--audio", audio, "--align")
    assert outcome.code == 2 and "over 30 minutes" in outcome.err
    assert backline.json("list").items == []


def test_a_subtitle_lasts_through_a_short_pause():
    song = timing.with_alignment(song_of("abc"), found((0, 980), (1000, 2000), (3000, 4000)))
    assert [line.end_ms for line in song.lines] == [1000, 2000, 4000]


def test_estimated_times_are_marked_in_markdown_and_many_are_counted():
    spans = [(at * 1000, at * 1000 + 500) for at in range(10)]
    song = timing.with_alignment(song_of("abcdefghij"), found(*spans, timing="estimated"))

    assert "### 2 (about 0:01) b" in exports.render(song, "md").decode()
    assert "(10 of 10)" in timing.timing_warnings(song.lines)[0]
