import numpy as np

from pipelines.stream_clips.detection.kinds import KINDS, SINGING, TALK, with_rap
from pipelines.stream_clips.detection.texture import Texture

SECONDS = 100
STEADY = np.full(SECONDS, -20)
SWAYING = np.resize([-15, -30], SECONDS)


def rapped(level, beat):
    """Which seconds of unbroken talk count as singing."""
    kinds = np.eye(len(KINDS), dtype=np.float32)[[TALK] * SECONDS]
    loudness, rhythm = (np.resize(each, (SECONDS, 1)).astype(np.float32) for each in (level, beat))
    unused = np.empty((SECONDS, 0), np.float32)
    return with_rap(kinds, Texture(loudness, unused, unused, rhythm))[:, SINGING] > 0.5


def test_rap_needs_both_a_beat_and_a_steady_level():
    assert rapped(STEADY, beat=0.4).all()
    assert not rapped(STEADY, beat=0.1).any()
    assert not rapped(SWAYING, beat=0.4).any()


def test_rap_continues_while_the_beat_drops_out_but_not_after_it_ends():
    found = rapped(STEADY, beat=[0.4] * 30 + [0] * 8 + [0.4] * 32 + [0] * 30)
    assert found[:65].all()
    assert not found[75:].any()
