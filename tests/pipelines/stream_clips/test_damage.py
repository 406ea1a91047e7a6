from pathlib import Path

import numpy as np
import pytest

from pipelines.stream_clips.damage import detect_across_gaps, with_damage
from pipelines.stream_clips.detection import Detection
from pipelines.stream_clips.inputs import load_chat
from pipelines.stream_clips.songs import StreamSong
from resources.media.cutting import duration_ms
from resources.media.sound import extract_sound
from resources.media.timeline import Timeline
from resources.speech.cues import SpeechCue
from tests.support.recordings import make_recording, second_heard, with_gap
from tests.support.shared_data import shared_data


def song(start, end):
    return StreamSong(start_ms=start * 1000, end_ms=end * 1000, confidence=1)


def test_detection_skips_a_gap_and_its_times_stay_on_the_timeline(tmp_path):
    timeline = Timeline.of([make_recording(tmp_path / "a.flv", 22, options=with_gap(3, 16))])

    def detect(audio, sound, cues):
        heard = [second_heard(audio.read(0, 9000), n + 0.5) for n in range(9)]
        assert heard == list(sound[:9, 0]) == [0, 1, 2, 16, 17, 18, 19, 20, 21]
        assert cues[0].start_ms == pytest.approx(4000, abs=100)
        return Detection((song(1, 7),), ())

    audio, cue = (
        extract_sound(timeline, tmp_path / "a.pcm"),
        SpeechCue(start_ms=17_000, end_ms=18_000, text="a"),
    )
    [found] = detect_across_gaps(timeline, audio, np.arange(23)[:, None], [cue], detect).songs

    [doubt] = found.doubts
    assert (found.start_ms, found.end_ms) == pytest.approx((1000, 20_000), abs=100)
    assert (doubt.code, doubt.at_ms) == ("hole", pytest.approx(3000, abs=150))


@pytest.mark.parametrize(("resumed", "doubts"), [("210007", []), ("210019", ["hole"])])
def test_fragments_names_show_a_hole_and_their_chats_follow_each_other(tmp_path, resumed, doubts):
    paths = [
        make_recording(tmp_path / f"录制-1-20261224-{time}-000-x.flv", 6, since=since)
        for since, time in ((0, "210000"), (6, resumed))
    ]
    for path in paths:
        path.with_suffix(".xml").write_text('<i><d p="2,1">hi</d></i>')
    timeline = Timeline.of(paths)

    early, across = with_damage([song(0, 2), song(4, 9)], timeline)

    assert (early.doubts, [doubt.code for doubt in across.doubts]) == ((), doubts)
    assert [each.at_ms for each in load_chat(timeline, print)] == pytest.approx(
        [2000, 8000], abs=150
    )


def test_a_sung_recording_with_a_clock_leap_gives_one_whole_named_clip(backline, endpoint):
    stream = backline.json("stream", shared_data("cases/recordings") / "clock-leap.flv").item

    [found] = stream["songs"]
    assert (found["title"], found["named_by"]) == ("Fantasma", "chat")
    at_the_leap = [
        each for each in found["doubt_details"] if 18_000 < (each["at_ms"] or 0) < 35_000
    ]
    assert at_the_leap == []
    assert "hole" not in found["doubts"]
    assert (found["start_ms"], found["end_ms"]) == pytest.approx((8000, 53_000), abs=1500)
    assert duration_ms(Path(found["clip"])) == pytest.approx(33_000, abs=1500)
