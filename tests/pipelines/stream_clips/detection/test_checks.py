from dataclasses import replace

import numpy as np
import pytest

from pipelines.stream_clips.detection.checks import Checks
from pipelines.stream_clips.detection.holes import Hole, find_holes
from pipelines.stream_clips.detection.restarts import find_restart
from pipelines.stream_clips.detection.segmentation import Edge, Span
from pipelines.stream_clips.detection.texture import (
    FRAMES_PER_S,
    PITCH_CLASSES,
    TICKS_PER_S,
    Texture,
)
from pipelines.stream_clips.songs import StreamSong
from tests.pipelines.stream_clips.detection.test_segmentation import evidence

SURE = Edge(0.99, 5)


def texture(ticks):
    loudness = np.array(ticks, np.float32).reshape(-1, TICKS_PER_S)
    unused = np.empty((len(loudness), 0), np.float32)
    return Texture(loudness, unused, unused, unused)


def checks(script, songs, quiet=slice(0), holes=()):
    kinds, _ = evidence(script)
    levels = np.full(len(kinds), -20)
    levels[quiet] = -35
    spans = [song if isinstance(song, Span) else Span(*song, SURE, SURE) for song in songs]
    return Checks(spans, kinds, kinds, texture(levels.repeat(TICKS_PER_S)), holes, [])


def doubts(script, song, **more):
    found = checks(script, [song], **more)
    [span] = found.songs
    cut = StreamSong(start_ms=span.start * 1000, end_ms=span.end * 1000, confidence=1)
    return [(each.code, each.at_ms and each.at_ms // 1000) for each in found.doubts(span, cut)]


PLAIN = "talk 30, singing 200, talk 30"


@pytest.mark.parametrize(
    ("script", "song", "expected"),
    [
        (PLAIN, (30, 230), []),
        ("talk 38, singing 192, talk 30", (30, 230), []),
        ("talk 50, singing 180, talk 30", (30, 230), [("talk_at_start", 30)]),
        ("talk 30, singing 180, talk 50", (30, 230), [("unsure_end", 230)]),
        (PLAIN, Span(30, 230, Edge(0.6, 5), SURE), [("unsure_start", 30)]),
        (PLAIN, Span(30, 230, Edge(0.99, -8), SURE), [("talk_at_start", 30)]),
        (PLAIN, Span(30, 230, SURE, Edge(0.99, -8)), [("unsure_end", 230)]),
        (PLAIN, Span(30, 230, SURE, SURE, joint=130), [("two_songs", 130)]),
        ("music 60, singing 200, talk 30", (60, 260), [("recording_edge", 60)]),
        ("quiet 20, singing 200", (20, 220), [("recording_edge", 20), ("recording_edge", 220)]),
        ("talk 30, singing 25, talk 30", (30, 55), [("unsure_song", None)]),
        ("talk 30, singing 40, music 160, talk 30", (30, 230), [("unsure_song", None)]),
    ],
)
def test_a_doubt_names_its_place(script, song, expected):
    assert doubts(script, song) == expected


def test_music_that_stops_for_talk_is_doubted_as_a_restart():
    script = "talk 30, singing 40, talk 6, singing 154, talk 30"
    assert doubts(script, (30, 230)) == []
    assert doubts(script, (30, 230), quiet=slice(70, 76)) == [("restart", 76)]


@pytest.mark.parametrize(("is_same", "expected"), [(True, ["restart"]), (False, [])])
def test_a_short_song_that_the_next_one_opens_like_is_doubted(is_same, expected):
    found = checks("talk 30, singing 40, talk 20, singing 200, talk 30", [(30, 70), (90, 290)])
    pitches = np.random.default_rng(0).random((320, PITCH_CLASSES), np.float32)
    if is_same:
        pitches[90:130] = np.roll(pitches[30:70], 3, axis=1)
    found = replace(found, texture=replace(found.texture, pitches=np.tile(pitches, FRAMES_PER_S)))
    attempt = StreamSong(start_ms=30_000, end_ms=70_000, confidence=1)
    assert [doubt.code for doubt in found.doubts(found.songs[0], attempt)] == expected


def test_silence_beside_a_song_is_a_hole_only_if_it_is_long_and_cuts_the_sound_off():
    assert doubts(PLAIN, (30, 230), holes=[Hole(29_700, 30_200, is_abrupt=True)]) == []
    assert doubts(PLAIN, (30, 230), holes=[Hole(20_000, 29_500, is_abrupt=True)]) == [("hole", 30)]
    assert doubts(PLAIN, (30, 230), holes=[Hole(20_000, 29_500, is_abrupt=False)]) == []


@pytest.mark.parametrize(
    ("seconds", "is_quiet", "is_record"), [(70, True, True), (70, False, False), (190, True, False)]
)
def test_only_a_quiet_and_short_song_before_any_talk_is_a_record(seconds, is_quiet, is_record):
    songs = [(0, seconds), (seconds + 30, seconds + 230), (seconds + 290, seconds + 490)]
    found = checks(f"singing {seconds}, {PLAIN}, {PLAIN}", songs, slice(seconds * is_quiet))
    assert [found.is_record(span) for span in found.songs] == [is_record, False, False]


LOUD, SILENT, FADE = [-20] * 100, [-80] * 10, np.linspace(-20, -68, 50).tolist()


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        (LOUD + SILENT + LOUD, [Hole(10_000, 11_000, is_abrupt=True)]),
        (LOUD + SILENT * 13 + FADE[::-1], [Hole(10_000, 23_000, is_abrupt=False)]),
        (LOUD + FADE + SILENT * 13 + LOUD, []),
        (LOUD + SILENT + FADE[::-1], []),
        (SILENT * 5 + LOUD, []),
    ],
)
def test_a_hole_is_silence_that_cuts_the_sound_off(ticks, expected):
    assert find_holes(texture(ticks)) == expected


@pytest.mark.parametrize(("silent_ticks", "is_suspected"), [(1, False), (6, True)])
def test_a_dropout_between_two_like_phrases_is_no_restart(silent_ticks, is_suspected):
    kinds, _ = evidence("singing 60")
    pitches = np.random.default_rng(0).random((60, PITCH_CLASSES * FRAMES_PER_S), np.float32)
    pitches[13:23] = pitches[:10]
    ticks = np.full(60 * TICKS_PER_S, -20)
    ticks[12 * TICKS_PER_S :][:silent_ticks] = -80
    measured = replace(texture(ticks), pitches=pitches)
    restart = find_restart(Span(0, 60, SURE, SURE), 0, kinds, kinds, measured)
    assert (restart is not None) == is_suspected
