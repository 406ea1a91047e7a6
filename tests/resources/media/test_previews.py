"""The editor's pieces of video show what a cut at the same time would."""

import pytest

from resources.media import cutting
from resources.media.previews import RecordingPreview
from resources.media.timeline import Timeline
from resources.progress import ignore_progress
from tests.support.recordings import H264, HEVC, appended, make_recording, seen, with_gap

FRAME = 0.045


def piece(tmp_path, paths, start_ms):
    """What each frame of a five-second piece shows, by its time in the recording."""
    data = RecordingPreview(Timeline.of(paths)).video(start_ms, start_ms + 5000, ignore_progress)
    (file := tmp_path / "piece.mp4").write_bytes(data)
    frames = seen(file)
    assert [at for at, _ in frames] == pytest.approx([n / 30 for n in range(150)], abs=0.001)
    return {round(start_ms + at * 1000): shown for at, shown in frames}


def first_frame_of_a_cut(tmp_path, paths, start_ms):
    return seen(cutting.cut(Timeline.of(paths), start_ms, start_ms + 500, tmp_path / "cut"))[0][1]


@pytest.mark.parametrize(
    ("name", "video"), [("a.flv", H264), ("a.mp4", H264), ("a.ts", HEVC), ("a.mkv", HEVC)]
)
def test_a_piece_shows_the_frames_that_a_cut_starts_with(tmp_path, name, video):
    paths = [make_recording(tmp_path / name, 9, video=video)]

    shown = piece(tmp_path, paths, 5000)

    late = 6500 / 1000 - first_frame_of_a_cut(tmp_path, paths, 6500)
    for ms in range(5000, 8900, 100):
        assert shown[ms] == pytest.approx(ms / 1000 - late, abs=FRAME)
    assert shown[9900] == pytest.approx(9, abs=FRAME)


def test_a_piece_runs_across_parts_of_other_codecs_and_sizes_and_of_sound_alone(tmp_path):
    paths = [
        make_recording(tmp_path / "1.flv", 2),
        make_recording(tmp_path / "2.ts", 2, since=30, video=HEVC, size="320x180"),
        make_recording(tmp_path / "3.m4a", 2, since=50, video=None),
    ]

    shown = piece(tmp_path, paths, 0)

    for ms in (500, 1300, 2500, 3300):
        assert shown[ms] == pytest.approx(first_frame_of_a_cut(tmp_path, paths, ms), abs=FRAME)
    assert (int(shown[2500]), shown[4800]) == (30, 0)


def test_a_gap_keeps_its_length_and_a_reset_clock_goes_on(tmp_path):
    first = make_recording(tmp_path / "1.flv", 7, options=with_gap(2, 6))
    second = make_recording(tmp_path / "2.flv", 4, since=30, size="320x180")
    paths = [appended(tmp_path / "both.flv", first, second)]

    shown = piece(tmp_path, paths, 5000)

    assert shown[5500] == pytest.approx(2, abs=FRAME)
    for ms in (6400, 7600, 9600):
        assert shown[ms] == pytest.approx(first_frame_of_a_cut(tmp_path, paths, ms), abs=FRAME)


def test_sound_alone_has_no_video(tmp_path):
    preview = RecordingPreview(Timeline.of([make_recording(tmp_path / "a.m4a", 2, video=None)]))

    assert preview.video(0, 5000, ignore_progress) is None
