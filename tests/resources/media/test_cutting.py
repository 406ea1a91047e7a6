from itertools import pairwise

import av
import numpy as np
import pytest

from resources.errors import WorkError
from resources.media import index, tracks
from resources.media.containers import probe
from resources.media.cutting import bytes_needed, cut, duration_ms, join
from resources.media.sound import extract_sound
from resources.media.tagging import cover, tag
from resources.media.timeline import Timeline
from tests.support.browser import chromium
from tests.support.recordings import (
    H264,
    HEVC,
    appended,
    decoding_errors,
    ffmpeg,
    make_recording,
    second_heard,
    seen,
    sound_in,
    with_gap,
)


def assert_plays_evenly(clip):
    assert decoding_errors(clip) == ""
    times = [time for time, _ in seen(clip)]
    assert times[0] == 0
    assert all(0.02 < later - earlier < 0.08 for earlier, later in pairwise(times))
    with av.open(clip) as container:
        stamps = [packet.pts for packet in container.demux(audio=0) if packet.size]
    assert set(np.diff(stamps)) == {1024}
    assert len(sound_in(clip)) / 16_000 == pytest.approx(times[-1], abs=0.1)


def assert_holds(clip, start, end):
    """The clip shows and sounds this time of the content, in sync."""
    assert_plays_evenly(clip)
    frames = seen(clip)
    begins = frames[0][1]
    assert begins == pytest.approx(start, abs=0.15)
    assert frames[-1][1] == pytest.approx(end, abs=0.2)
    assert all(content - time == pytest.approx(begins, abs=0.045) for time, content in frames)
    assert_sounds(clip, begins, end)


def assert_sounds(clip, start, end):
    sound = sound_in(clip)
    assert second_heard(sound, 0.02) == int(start + 0.04)
    for second in range(int(start + 0.2) + 1, int(end - 0.2) + 1):
        assert second_heard(sound, second - start - 0.09) == second - 1
        assert second_heard(sound, second - start + 0.05) == second


def share_copied(clip, source, kind="video"):
    def endings(path):
        with av.open(path) as container:
            return [bytes(packet)[-12:] for packet in container.demux(**{kind: 0}) if packet.size]

    original = set(endings(source))
    return np.mean([ending in original for ending in endings(clip)])


def sizes(clip):
    with av.open(clip) as container:
        return {(frame.width, frame.height) for frame in container.decode(video=0)}


@pytest.fixture(scope="module")
def resized(tmp_path_factory):
    """Recordings whose clock, resolution and sample rate all change after four seconds."""
    folder = tmp_path_factory.mktemp("resized")
    return {
        suffix: appended(
            folder / f"both{suffix}",
            make_recording(folder / f"a{suffix}", 4),
            make_recording(folder / f"b{suffix}", 8, since=4, size="384x216", rate=48_000),
        )
        for suffix in (".flv", ".ts")
    }


def test_a_clip_begins_between_keyframes_and_is_copied_from_the_next(flv, tmp_path, either_ffmpeg):
    clip = cut(probe(flv), 3300, 8700, tmp_path / "01. A.B")
    assert clip.name == "01. A.B.mp4"
    assert_holds(clip, 3.3, 8.7)
    assert share_copied(clip, flv) > 0.8
    assert share_copied(clip, flv, "audio") > 0.99
    assert duration_ms(clip) == pytest.approx(5400, abs=200)
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_other_containers_are_cut_alike_whatever_time_they_start_at(flv, tmp_path, suffix):
    source = tmp_path / f"stream{suffix}"
    ffmpeg("-i", flv, "-c", "copy", "-output_ts_offset", "5000", source)
    clip = cut(probe(source), 5300, 9500, tmp_path / "clip")
    assert_holds(clip, 5.3, 9.5)
    assert share_copied(clip, source) > 0.75


@pytest.mark.parametrize(("start", "end"), [(0, 3), (4, 6), (4.5, 5.5), (8.5, 60)])
def test_edges_may_lie_anywhere(flv, tmp_path, start, end):
    clip = cut(probe(flv), int(start * 1000), int(end * 1000), tmp_path / "clip")
    assert_holds(clip, start, min(end, 9.96))


def test_a_time_after_the_end_is_explained(flv, tmp_path):
    with pytest.raises(WorkError, match=r"stream\.flv, which is 10\.\d s long") as caught:
        cut(probe(flv), 20_000, 30_000, tmp_path / "clip")
    assert not caught.value.retryable


def test_hevc_with_open_groups_is_copied(tmp_path, either_ffmpeg):
    source = make_recording(tmp_path / "stream.mkv", 8, video=HEVC)
    clip = cut(probe(source), 1300, 7000, tmp_path / "clip")
    assert_holds(clip, 1.3, 7)
    assert share_copied(clip, source) > 0.8
    assert_plays_evenly(twice := join([clip, clip], tmp_path / "twice"))
    for path in (clip, tag(twice, tmp_path / "tagged.mp4", {}, None)):
        with av.open(path) as container:
            assert container.streams.video[0].codec_tag == "hvc1"
    assert seen(tmp_path / "tagged.mp4") == seen(twice)


@pytest.mark.parametrize(
    ("video", "audio"),
    [
        (("-c:v", "libvpx-vp9", "-deadline", "realtime", "-g", "50"), ("-c:a", "libopus")),
        ((*H264, "-x264-params", "open-gop=1"), ("-c:a", "libmp3lame")),
        ((*H264, "-pix_fmt", "yuv444p"), ("-c:a", "flac")),
    ],
    ids=["vp9", "open-h264", "444"],
)
def test_what_cannot_be_copied_is_encoded(tmp_path, video, audio):
    source = make_recording(tmp_path / "stream.mkv", 6, video=video, audio=audio, rate=48_000)
    clip = cut(probe(source), 2500, 5500, tmp_path / "clip")
    assert_holds(clip, 2.5, 5.5)
    with av.open(clip) as container:
        picture = container.streams.video[0].codec_context
        assert (picture.name, picture.pix_fmt) == ("h264", "yuv420p")


@pytest.mark.parametrize("suffix", [".flv", ".ts"])
def test_a_change_of_resolution_gives_a_clip_of_one_size(resized, tmp_path, suffix):
    clip = cut(probe(resized[suffix]), 2500, 11_000, tmp_path / "clip")
    assert decoding_errors(clip) == ""
    assert sizes(clip) == {(384, 216)}
    frames = seen(clip)
    assert all(content - time == pytest.approx(2.5, abs=0.2) for time, content in frames)
    assert all(later[0] - earlier[0] < 0.15 for earlier, later in pairwise(frames))
    assert [second_heard(sound_in(clip), at) for at in (1, 2, 8)] == [3, 4, 10]


@pytest.mark.parametrize("suffix", [".flv", ".ts"])
def test_cuts_and_sound_agree_after_the_clock_was_reset(resized, tmp_path, suffix):
    recording = probe(resized[suffix])
    sound = extract_sound(recording, tmp_path / "sound").read(0, 12_000)
    begins = next(ms for ms in range(8000, 10_000, 10) if second_heard(sound, ms / 1000) == 9) + 20
    assert_holds(cut(recording, begins + 500, begins + 2500, tmp_path / "clip"), 9.5, 11.5)


@pytest.mark.parametrize("suffix", [".flv", ".ts", ".mp4"])
def test_a_gap_is_left_out(tmp_path, suffix):
    source = make_recording(tmp_path / f"stream{suffix}", 22, options=with_gap(3, 16))
    clip = cut(probe(source), 1500, 20_000, tmp_path / "clip")
    assert_plays_evenly(clip)
    frames = seen(clip)
    assert frames[-1][1] - frames[-1][0] == pytest.approx(frames[0][1] + 13, abs=0.1)
    assert [second_heard(sound_in(clip), at) for at in (1, 1.35, 1.7, 3)] == [2, 2, 16, 17]


def test_a_clip_may_begin_inside_a_gap(tmp_path, either_ffmpeg):
    source = make_recording(tmp_path / "stream.flv", options=with_gap(3, 7))
    clip = cut(probe(source), 5000, 9000, tmp_path / "clip")
    assert_plays_evenly(clip)
    assert seen(clip)[-1][1] == pytest.approx(9, abs=0.2)


@pytest.mark.parametrize("suffix", [".flv", ".ts"])
def test_damage_and_a_crash_leave_no_errors_in_a_clip(flv, tmp_path, suffix):
    source = tmp_path / f"stream{suffix}"
    ffmpeg("-i", flv, "-c", "copy", source)
    data = bytearray(source.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
    source.write_bytes(data[: len(data) * 9 // 10])
    clip = cut(probe(source), 1000, 10_000, tmp_path / "clip")
    assert decoding_errors(clip) == ""
    assert second_heard(sound_in(clip), 6.5) == 7
    assert dict(seen(clip))[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".aac", ".flac", ".wav", ".opus"])
def test_sound_alone_gives_an_m4a(tmp_path, suffix):
    source = make_recording(tmp_path / f"radio{suffix}", 7, video=None, audio=(), rate=16_000)
    clip = cut(probe(source), 3500, 6500, tmp_path / "clip")
    assert clip.suffix == ".m4a"
    assert duration_ms(clip) == pytest.approx(3000, abs=100)
    assert [second_heard(sound_in(clip), at) for at in (0.05, 0.35, 0.65, 2.8)] == [3, 3, 4, 6]


def test_one_picture_a_second_is_no_reason_to_start_late(flv, tmp_path):
    slow = tmp_path / "slow.mkv"
    ffmpeg("-i", flv, "-vf", "fps=1:round=up", *H264, "-c:a", "copy", slow)
    clip = cut(probe(slow), 5500, 9000, tmp_path / "clip")
    assert_sounds(clip, 5.45, 9)
    assert seen(clip)[0][1] == pytest.approx(5.5, abs=0.6)


def test_a_rotated_recording_is_turned_upright(flv, tmp_path):
    with av.open(flv) as source, av.open(tmp_path / "phone.mp4", "w") as phone:
        streams = [phone.add_stream_from_template(stream) for stream in source.streams]
        phone.streams.video[0].set_display_rotation(90)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = streams[packet.stream_index]
            phone.mux(packet)
    clip = cut(probe(tmp_path / "phone.mp4"), 1000, 3000, tmp_path / "clip")
    assert sizes(clip) == {(108, 192)}
    ffmpeg("-i", clip, "-vf", "transpose=clock", "-preset", "ultrafast", tmp_path / "back.mp4")
    assert seen(tmp_path / "back.mp4")[0][1] == pytest.approx(1, abs=0.15)


def test_a_second_clip_reads_only_its_own_part(flv, tmp_path, monkeypatch):
    recording = probe(flv)
    cut(recording, 0, 1000, tmp_path / "first")
    positions, packets_of = [], tracks.packets_of

    def noting(container, path, *streams):
        for packet in packets_of(container, path, *streams):
            positions.extend([packet.pos] if path == flv else [])
            yield packet

    monkeypatch.setattr(tracks, "packets_of", noting)
    monkeypatch.setattr(index, "packets_of", noting)
    cut(recording, 8500, 9500, tmp_path / "second")
    assert min(positions) > flv.stat().st_size / 2


def test_joined_clips_are_copied_and_begin_where_their_lengths_say(flv, tmp_path):
    spans = [(6500, 9300), (1300, 4500), (4500, 7700)]
    clips = [cut(probe(flv), *span, tmp_path / str(span[0])) for span in spans]
    joined = join(clips, tmp_path / "songs")
    assert_plays_evenly(joined)
    assert [content for _, content in seen(joined)] == [c for p in clips for _, c in seen(p)]
    assert share_copied(clips[1], joined) == 1
    lengths = [duration_ms(clip) for clip in clips]
    assert duration_ms(joined) == pytest.approx(sum(lengths), abs=5)
    third = sum(lengths[:2]) / 1000 - seen(clips[2])[0][1]
    assert [second_heard(sound_in(joined), third + at) for at in (5.91, 6.05)] == [5, 6]
    assert joined.stat().st_size < bytes_needed(Timeline.of([flv]), sum(lengths))


def test_fragments_of_different_sizes_are_joined_by_copy(tmp_path):
    parts = [
        make_recording(tmp_path / "a.flv", 4),
        make_recording(tmp_path / "b.ts", 6, since=4, size="384x216"),
    ]
    joined = join(parts, tmp_path / "stream")
    assert_holds(joined, 0, 9.96)
    assert sizes(joined) == {(192, 108), (384, 216)}
    assert share_copied(parts[0], joined) == 1
    assert_holds(cut(probe(joined), 2500, 9000, tmp_path / "clip"), 2.5, 9)


def test_fragments_with_nothing_in_common_are_joined_too(tmp_path):
    parts = [
        make_recording(tmp_path / "a.flv", 2),
        make_recording(tmp_path / "b.wav", 2, since=2, video=None, audio=()),
        make_recording(tmp_path / "c.ts", 2, since=4, video=HEVC, rate=48_000),
    ]
    joined = join(parts, tmp_path / "stream")
    assert_plays_evenly(joined)
    assert_sounds(joined, 0, 6)
    assert seen(joined)[-1][1] == 5.96


def test_chromium_plays_clips_to_their_end(flv, resized, tmp_path):
    clips = [
        cut(probe(flv), 3300, 6700, tmp_path / "plain"),
        cut(probe(resized[".flv"]), 2500, 9000, tmp_path / "resized"),
    ]
    art = cover(probe(flv), 0, tmp_path / "cover.jpg")
    joined = tag(join(clips, tmp_path / "songs"), tmp_path / "tagged.mp4", {}, art, [(0, "One")])
    play = """async name => {
        const video = Object.assign(document.createElement("video"), {src: name, muted: true});
        video.defaultPlaybackRate = video.playbackRate = 4;
        await new Promise(done => { video.onended = video.onerror = done; video.play(); });
        return [video.error?.message, video.getVideoPlaybackQuality().totalVideoFrames];
    }"""
    (tmp_path / "page.html").write_text("<!doctype html>")
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        for clip in (clips[0], joined):
            error, frames = page.evaluate(play, clip.name)
            assert error is None
            assert frames >= len(seen(clip)) * 0.9
