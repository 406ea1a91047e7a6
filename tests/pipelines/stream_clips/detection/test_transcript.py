import numpy as np
import pytest

from pipelines.stream_clips.detection.kinds import KINDS, SINGING, voiced_cues, with_refrains
from resources.speech.cues import SpeechCue


def throughout(**chances):
    return np.array([[chances.get(kind, 0) for kind in KINDS]] * 600, np.float32)


def cue(second, text):
    return SpeechCue(start_ms=second * 1000, end_ms=(second + 4) * 1000, text=text)


@pytest.mark.parametrize(
    ("line", "again"),
    [
        ("Row me home across the water", "row me home, across the waters"),
        ("小船慢慢划过那条河", "小船慢慢划过那条和"),
    ],
)
def test_a_refrain_shifts_an_uncertain_voice_to_singing(line, again):
    kinds = with_refrains(throughout(singing=0.4, talk=0.6), [cue(10, line), cue(70, again)])
    assert np.flatnonzero(kinds[:, SINGING] > 0.5).tolist() == [*range(10, 14), *range(70, 74)]


@pytest.mark.parametrize(
    ("text", "again_at"),
    [("thank you", 70), ("welcome to the stream", 14), ("welcome to the stream", 500)],
)
def test_the_repeats_of_talk_are_not_a_refrain(text, again_at):
    kinds = throughout(singing=0.4, talk=0.6)
    assert np.allclose(with_refrains(kinds, [cue(10, text), cue(again_at, text)]), kinds)


def test_words_do_not_turn_music_into_voice():
    cues = [cue(second, "Row me home across the water") for second in (10, 70)]
    assert not with_refrains(throughout(music=1), cues)[:, SINGING].any()


def test_cues_stay_where_there_is_a_voice_or_nothing_is_known():
    kinds = throughout(music=1)
    kinds[12] = throughout(talk=1)[0]
    said, invented, beyond = cue(10, "hello"), cue(30, "the end"), cue(700, "bye")
    assert voiced_cues([said, invented, beyond], kinds) == [said, beyond]
