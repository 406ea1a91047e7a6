import av
import numpy as np
import pytest

from resources.errors import WorkError
from resources.media.cutting import cut, duration_ms
from resources.media.damage import coherence
from resources.media.previews import RecordingPreview
from resources.media.sound import extract_sound
from resources.media.timeline import Timeline
from resources.progress import ignore_progress
from tests.resources.media.test_cutting import assert_holds, sizes
from tests.support.recordings import (
    HEVC,
    appended,
    decoding_errors,
    ffmpeg,
    make_recording,
    second_heard,
    seen,
    sound_in,
)


def tags_of(flv):
    """Each FLV tag after the metadata and the two codec headers, with its time in ms."""
    data, at, tags = flv.read_bytes(), 13, []
    while at < len(data):
        end = at + int.from_bytes(data[at + 1 : at + 4]) + 15
        tags.append((int.from_bytes(data[at + 4 : at + 7]), data[at:end]))
        at = end
    return data[:13] + b"".join(tag for _, tag in tags[:3]), tags[3:]


def rewritten(flv, out, move):
    """A copy whose tags have the times that `move` gives. None leaves a tag out."""
    head, tags = tags_of(flv)
    moved = ((move(ms), tag) for ms, tag in tags)
    out.write_bytes(
        head + b"".join(tag[:4] + ms.to_bytes(3) + tag[7:] for ms, tag in moved if ms is not None)
    )
    return out


def as_flv(source, since):
    with av.open(source) as read, av.open(out := source.with_suffix(".flv"), "w") as written:
        streams = [written.add_stream_from_template(stream) for stream in read.streams]
        for packet in (packet for packet in read.demux() if packet.size):
            shift = round(since / packet.time_base)
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
            packet.stream = streams[packet.stream_index]
            written.mux(packet)
    return out


def silent_moments(clip):
    sound = sound_in(clip)[1600:-1600]
    return int((np.abs(sound[: len(sound) // 80 * 80]).reshape(-1, 80).max(axis=1) < 0.02).sum())


def test_a_leap_of_the_clock_loses_nothing_and_keeps_its_length_on_the_timeline(flv, tmp_path):
    leap = rewritten(flv, tmp_path / "leap.flv", lambda ms: ms + 13_000 * (ms > 4500))
    timeline = Timeline.of([leap])
    [gap] = timeline.gaps
    assert (gap.start, gap.end, gap.is_lost) == pytest.approx((4.45, 17.45, False), abs=0.1)
    assert list(timeline.picture_faults()) == []
    clip = cut(timeline, 1000, 22_000, tmp_path / "clip")
    assert duration_ms(clip) == pytest.approx(8000, abs=200)
    assert all(content - time == pytest.approx(1, abs=0.2) for time, content in seen(clip))
    assert silent_moments(clip) == 0


def test_a_gap_in_which_packets_are_missing_is_lost(flv, tmp_path):
    holed = rewritten(flv, tmp_path / "hole.flv", lambda ms: None if 2500 < ms < 6000 else ms)
    assert [(gap.is_skipped, gap.is_lost) for gap in Timeline.of([holed]).gaps] == [(True, True)]


def test_spliced_chords_are_not_coherent_and_held_ones_are():
    random, seconds = np.random.default_rng(3), np.arange(8000) / 16_000
    for _ in range(20):
        pitches, phases = random.uniform(100, 3000, (40, 1)), random.uniform(0, 7, (2, 40, 1))
        held, other = np.sin(2 * np.pi * pitches * seconds + phases).sum(axis=1)
        assert coherence(held, 4000, 16_000) > 0.5
        assert coherence(np.r_[held[:4000], other[4000:]], 4000, 16_000) < 0.3


def test_a_sound_dropout_under_a_running_picture_stays_in_the_clip(flv, tmp_path):
    muted = ("-af", "aselect='not(between(t,3,6))'", "-c:v", "copy", "-c:a", "aac")
    ffmpeg("-i", flv, *muted, source := tmp_path / "muted.mkv")
    timeline = Timeline.of([source])
    assert [(gap.is_skipped, gap.is_lost) for gap in timeline.gaps] == [(False, True)]
    assert duration_ms(cut(timeline, 1000, 9000, tmp_path / "a")) == pytest.approx(8000, abs=200)


def test_a_picture_that_stands_still_under_running_sound_is_a_fault(flv, tmp_path):
    frozen = ("-vf", "select='not(between(t,3,7))'", "-fps_mode", "passthrough", "-c:a", "copy")
    ffmpeg("-i", flv, *frozen, "-preset", "ultrafast", source := tmp_path / "frozen.mkv")
    assert list(Timeline.of([source]).picture_faults()) == [pytest.approx((3, 7), abs=0.2)]
    assert list(Timeline.of([flv]).picture_faults()) == []


@pytest.mark.parametrize("clock", [4, 0], ids=["running", "reset"])
def test_the_picture_is_whole_across_a_change_of_codec_and_back(tmp_path, clock):
    hevc = make_recording(tmp_path / "b.mp4", 4, since=4, video=HEVC, size="384x216")
    parts = [
        make_recording(tmp_path / "a.flv", 4),
        as_flv(hevc, clock + 0.1),
        as_flv(make_recording(tmp_path / "c.mp4", 4, since=8), 2 * clock + 0.1),
    ]
    timeline = Timeline.of([appended(tmp_path / "stream.flv", *parts)])
    clip = cut(timeline, 2500, 11_000, tmp_path / "clip")
    assert (decoding_errors(clip), len(sizes(clip))) == ("", 1)
    assert all(content - time == pytest.approx(2.5, abs=0.3) for time, content in seen(clip))
    assert list(timeline.picture_faults()) == []
    assert RecordingPreview(timeline).still(6000, ignore_progress)


@pytest.fixture
def overlapping(tmp_path):
    noisy = ("-af", "aeval='val(0)+0.01*random(0)':c=same")
    whole = make_recording(tmp_path / "whole.flv", options=noisy)
    return [
        rewritten(whole, tmp_path / "a.flv", lambda ms: ms if ms < 6500 else None),
        rewritten(whole, tmp_path / "b.flv", lambda ms: ms - 4000 if ms >= 4000 else None),
    ]


def test_what_a_fragment_repeats_is_dropped(overlapping, tmp_path):
    timeline = Timeline.of(overlapping)
    pcm = extract_sound(timeline, tmp_path / "sound")
    assert [second_heard(pcm.read(0, 11_000), n + 0.5) for n in range(10)] == [*range(10)]
    clip = cut(timeline, 2500, 9000, tmp_path / "clip")
    assert_holds(clip, 2.5, 9)
    assert silent_moments(clip) == 0


def test_times_that_were_stored_with_the_repeat_keep_their_meaning(overlapping, tmp_path):
    clip = cut(Timeline.of(overlapping, known_ms=12_600), 2500, 11_600, tmp_path / "clip")
    assert_holds(clip, 2.5, 9)


def test_a_fragment_with_only_headers_is_skipped(flv, tmp_path):
    empty = rewritten(flv, tmp_path / "empty.flv", lambda _: None)
    (nothing := tmp_path / "nothing.flv").touch()
    timeline = Timeline.of([empty, flv, nothing])
    assert (timeline.empty_files, len(timeline.fragments)) == ([empty, nothing], 1)
    with pytest.raises(WorkError, match=r"empty\.flv is not a usable recording"):
        Timeline.of([empty, nothing])


def test_fragments_of_two_sizes_give_a_clip_of_one_size(tmp_path):
    parts = [
        make_recording(tmp_path / "a.flv", 4),
        make_recording(tmp_path / "b.ts", 6, since=4, size="384x216"),
    ]
    clip = cut(Timeline.of(parts), 2500, 9000, tmp_path / "clip")
    assert (decoding_errors(clip), sizes(clip)) == ("", {(384, 216)})
    assert all(content - time == pytest.approx(2.5, abs=0.15) for time, content in seen(clip))


def test_the_default_sound_track_is_used_unless_another_is_chosen(flv, tmp_path):
    other = make_recording(tmp_path / "other.m4a", since=20, video=None)
    tracks = ("-map", "0", "-map", "1", "-disposition:a:0", "0", "-disposition:a:1", "default")
    ffmpeg("-i", flv, "-i", other, *tracks, "-c", "copy", both := tmp_path / "both.mkv")
    for number, second in ((None, 23), (1, 3)):
        clip = cut(Timeline.of([both], sound_track=number), 2000, 6000, tmp_path / "clip")
        assert second_heard(sound_in(clip), 1.5) == second
    with pytest.raises(WorkError, match="no sound track 3: it has 2"):
        Timeline.of([both], sound_track=3)
