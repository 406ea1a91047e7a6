import av
import pysubs2
import pytest

from resources.errors import WorkError
from resources.media import burning, cutting
from resources.media.containers import probe
from tests.support.recordings import H264, HEVC, decoding_errors, make_recording, seen


def write_script(path, text):
    script = pysubs2.SSAFile()
    script.append(pysubs2.SSAEvent(1000, 2000, text))
    script.save(str(path))
    return path


@pytest.mark.parametrize("video", [H264, HEVC], ids=["h264", "hevc"])
def test_a_burnt_clip_keeps_its_frames_and_joins_with_others(tmp_path, video):
    recording = probe(make_recording(tmp_path / "a.mp4", 5, video=video))
    clip = cutting.cut(recording, 700, 3700, tmp_path / "clip")
    script = write_script(tmp_path / "01 It's [live], a:b; c\\d=e%.ass", "Words")

    burnt = burning.burn(clip, script, tmp_path / "burnt.mp4")

    assert sum(seen(burnt), ()) == pytest.approx(sum(seen(clip), ()), abs=0.002)
    assert cutting.duration_ms(burnt) == pytest.approx(cutting.duration_ms(clip), abs=40)
    with av.open(str(burnt)) as container:
        frames = [
            frame.to_ndarray(format="gray").astype(int) for frame in container.decode(video=0)
        ]
    has_text = [each[-20:].std(axis=0).max() > 20 for each in frames]
    assert has_text[30:45] == [True] * 15 and not any(has_text[:20] + has_text[55:])
    assert decoding_errors(cutting.join([clip, burnt, clip], tmp_path / "all")) == ""


def test_a_character_that_no_font_has_is_named_and_nothing_is_burnt(tmp_path):
    clip = make_recording(tmp_path / "a.mp4", 3)
    script = write_script(tmp_path / "a.ass", "Words \U00031350")

    with pytest.raises(WorkError, match="characters of the subtitles: \U00031350"):
        burning.burn(clip, script, tmp_path / "burnt.mp4")

    assert not (tmp_path / "burnt.mp4").exists()
