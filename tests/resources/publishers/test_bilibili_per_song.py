"""One video for each song."""

import random
from contextlib import suppress
from itertools import pairwise

import pytest

from resources import clock
from resources.errors import NotYet
from tests.support.fakes.bilibili_rig import STEPS, Killed


@pytest.fixture(autouse=True)
def _per_song(rig):
    rig.table |= {"per_song": True, "title": "{streamer} sings {song}"}


def titles(rig):
    return [video.title for video in rig.videos]


def test_each_song_is_a_video_of_its_own_and_they_are_paced(rig, site):
    rig.cut(["ふるさと", None, "ふるさと"])
    shown = [video["fields"]["title"] for video in rig.publisher.preview(rig.release)["videos"]]

    rig.finish()

    wanted = ["Mika sings ふるさと", "Mika sings Untitled 2", "Mika sings ふるさと (2)"]
    assert titles(rig) == shown == wanted
    clips = [track.clip.read_bytes() for track in rig.release.tracks]
    assert [video.parts[0].content for video in rig.videos] == clips
    assert all(b.ctime - a.ctime >= 199 for a, b in pairwise(rig.videos))
    assert (site.episodes("Songs"), site.comments) == ([video.aid for video in rig.videos], [])
    assert site.episodes("Streams") == [rig.full.aid]


def test_the_pause_also_follows_another_streams_video(rig, site):
    rig.change(others_posted_at=clock.now())

    with pytest.raises(NotYet):
        rig.call("publish")

    assert site.requests == []


@pytest.mark.parametrize("seed", range(3))
def test_kills_and_lost_replies_post_each_song_once(rig, site, seed):
    chance = random.Random(seed)
    site.listing_delay = 1
    site.after_write = lambda name: "drop" if name == "submit" and chance.random() < 0.5 else None
    rig.journal.dies = lambda: chance.random() < 0.15

    for step in STEPS:
        while True:
            with suppress(Killed):
                rig.finish(step)
                break

    assert titles(rig) == [f"Mika sings {track.title}" for track in rig.release.tracks]
    assert site.episodes("Songs") == [video.aid for video in rig.videos]


def test_after_new_cuts_only_a_new_song_is_posted(rig):
    rig.finish("publish")
    first, _dropped, third = rig.release.tracks
    moved = first.model_copy(update={"in_stream_ms": 9000, "title": "Renamed"})
    times = {"in_stream_ms": 500_000, "end_in_stream_ms": 700_000}
    rig.change(
        tracks=(moved, first.model_copy(update={**times, "number": 2, "title": "New"}), third)
    )

    receipt = rig.finish("publish")

    assert titles(rig)[3:] == ["Mika sings New"]
    assert receipt.note.startswith(f"{rig.videos[0].bvid} was published before")


def test_changing_the_option_never_posts_the_songs_both_ways(rig):
    with pytest.raises(NotYet):
        rig.call("publish")
    rig.table |= {"per_song": False, "title": "{title}"}

    assert ("per_song" in str(rig.failure("publish")), len(rig.videos)) == (True, 1)


@pytest.mark.parametrize(
    "table", [{"title": "{title}"}, {"parts": True}, {"per_song": False}], ids=str
)
def test_settings_that_contradict_each_other_are_refused(rig, site, table):
    rig.table |= table

    assert ("per_song" in str(rig.failure("publish")), site.requests) == (True, [])


@pytest.mark.parametrize(
    ("table", "title"),
    [
        ({"title": "【歌切】{song}"}, "【歌切】未知歌曲 1"),
        ({"title": "{song}を歌ってみた"}, "曲名不明 1を歌ってみた"),
        ({"title": "{song} 커버"}, "제목 미상 1 커버"),
        ({"title": "{song}", "untitled": "Canción"}, "Canción 1"),
    ],
)
def test_an_unnamed_song_is_labelled_in_the_templates_language(rig, table, title):
    rig.cut([None])
    rig.table |= table

    assert rig.publisher.preview(rig.release)["videos"][0]["fields"]["title"] == title
