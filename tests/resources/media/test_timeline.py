import pytest

from resources.media.index import PacketRun, lay_out

PICTURE, SOUND = 0, 1


def starts(*runs, origin=0):
    placed = [PacketRun(track, 0, start, end) for track, start, end in runs]
    lay_out(placed, origin)
    return pytest.approx([run.start + run.offset for run in placed])


def test_a_gap_is_kept():
    assert starts((SOUND, 100, 130), (SOUND, 143, 160), origin=100) == [0, 43]


@pytest.mark.parametrize("clock", [0, 90_000])
def test_after_a_reset_both_tracks_continue_in_sync(clock):
    before = (PICTURE, 0, 30), (SOUND, 0, 30.2)
    after = (PICTURE, clock, clock + 9), (SOUND, clock + 0.5, clock + 9)
    assert starts(*before, *after) == [0, 0, 30.2, 30.7]


@pytest.mark.parametrize("stray", [0, 200, 90_000])
def test_one_bad_timestamp_moves_nothing(stray):
    runs = (SOUND, 0, 30), (SOUND, stray, stray + 0.02), (SOUND, 30.02, 60)
    assert starts(*runs) == [0, 30, 30.02]


def test_sound_may_be_away_for_long_while_the_picture_continues():
    assert starts((PICTURE, 0, 9000), (SOUND, 0, 30), (SOUND, 4000, 9000)) == [0, 0, 4000]
