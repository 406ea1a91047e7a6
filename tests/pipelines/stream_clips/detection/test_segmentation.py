import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.stream_clips.detection.checks import confidence
from pipelines.stream_clips.detection.kinds import KINDS, build_timeline
from pipelines.stream_clips.detection.segmentation import Evidence, find_spans, select_songs
from resources.speech.cues import SpeechCue

SONG = "music 15, singing 60, music 25, singing 60, music 10"


def evidence(script):
    """Reads 'talk 30, break, singing 60' as seconds of each kind, and the breaks among them."""
    kinds, breaks = [], {}
    for part in script.split(", "):
        kind, _, number = part.partition(" ")
        if kind == "break":
            breaks[len(kinds)] = float(number or 6)
        else:
            kinds += [[0.97 if each == kind else 0.01 for each in KINDS]] * int(number)
    odds = [breaks.get(second, -8) for second in range(len(kinds))]
    return np.array(kinds, np.float32), np.array(odds, np.float32)


def spans(script, prominence=1, recurring=slice(0)):
    kinds, breaks = evidence(script)
    recurrence = np.full_like(breaks, 0.22)  # It says nothing either way.
    recurrence[recurring] = 0.6
    return kinds, find_spans(Evidence(kinds, breaks, np.full_like(breaks, prominence), recurrence))


def songs(script, cues=(), prominence=1):
    kinds, found = spans(script, prominence)
    return [(each.start, each.end) for each in select_songs(found, kinds, cues)]


def test_a_song_has_its_intro_interlude_and_outro():
    assert songs(f"talk 30, {SONG}, talk 30") == [(30, 200)]


def test_a_song_may_be_the_whole_recording():
    assert songs(SONG) == [(0, 170)]


def test_songs_back_to_back_are_two():
    assert songs(f"{SONG}, break, quiet 2, break, {SONG}") == [(0, 170), (172, 342)]


def test_a_rest_between_two_sung_lines_does_not_halve_a_song():
    assert songs("singing 120, break 4, singing 120") == [(0, 240)]


def test_a_weak_break_inside_a_song_is_noted_unless_it_is_a_rest_between_lines():
    def joints(script):
        return [span.joint for span in spans(script)[1]]

    assert joints("singing 50, music 8, break -1, music 4, singing 70") == [58]
    assert joints("singing 58, break 1, singing 74") == [None]


def test_background_music_on_either_side_is_left_out():
    assert songs(f"talk 30, music 20, break, {SONG}, break, music 20, talk 30") == [(50, 220)]


def test_a_few_words_in_an_interlude_do_not_end_the_song():
    assert songs("singing 100, music 5, talk 4, music 5, singing 100") == [(0, 214)]


def test_talk_separates_two_songs_unless_it_is_buried_in_the_music():
    script = "singing 120, talk 15, singing 120"
    assert songs(script) == [(0, 120), (135, 255)]
    assert songs(script, prominence=0) == [(0, 255)]


def test_silence_separates_two_songs_that_sound_alike():
    half = "music 8, singing 100, music 8"
    assert len(songs(f"{half}, break -1, quiet 3, break -1, {half}")) == 2


def test_a_short_song_without_accompaniment_is_found():
    assert songs("talk 60, singing 35, talk 60") == [(60, 95)]


def test_talk_music_and_a_hummed_line_give_no_song():
    assert songs("talk 100, break, music 200, break, talk 50, singing 8, talk 50") == []


def test_sparse_singing_is_a_song_only_with_a_verse_in_the_transcript():
    script = "music 20, singing 15, music 40, singing 15, music 20"
    verse = (
        "the ferry leaves at half past nine and nobody is waving, "
        "I kept your coat, I kept the dog, I spent what we were saving, "
        "the gulls know every word by now, they shout it from the railing"
    )
    chant = "hey ho, let it go " * 12
    assert songs(script, [SpeechCue(start_ms=20_000, end_ms=35_000, text=verse)]) == [(0, 110)]
    assert songs(script, [SpeechCue(start_ms=20_000, end_ms=35_000, text=chant)]) == []


GREETING = [SpeechCue(start_ms=0, end_ms=5000, text="hello and welcome to the stream")]


def test_a_wordless_choir_in_an_hour_of_talk_is_no_song():
    assert songs(f"talk 1800, {SONG}, talk 1800", GREETING) == []


def test_a_transcript_that_misses_all_singing_loses_no_song():
    assert len(songs(f"talk 300, {SONG}, talk 300, {SONG}", GREETING)) == 2


def test_talk_over_an_opening_is_kept_if_the_music_under_it_recurs_in_the_song():
    script = "talk 30, break 1, talk 8, singing 100, break, talk 30"
    assert [span.start for span in spans(script)[1]] == [38]
    assert [span.start for span in spans(script, recurring=slice(32, 136))[1]] == [30]


def test_an_edge_with_an_equal_rival_is_less_probable_and_lowers_the_confidence():
    kinds, [clear] = spans(f"talk 30, break, music 10, {SONG}, break, talk 30")
    _, [unclear] = spans(f"talk 30, break, music 10, break 0, {SONG}, break, talk 30")
    assert unclear.opening.probability < 0.6 < 0.8 < clear.opening.probability
    assert 0 < confidence(unclear, kinds) < confidence(clear, kinds) <= 1


def test_the_timeline_smooths_over_a_breath():
    kinds, _ = evidence("talk 20, quiet 1, talk 20, music 20")
    stretches = [(each.sound, each.start_ms, each.end_ms) for each in build_timeline(kinds, 60_400)]
    assert stretches == [("talk", 0, 41_000), ("music", 41_000, 60_400)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from(KINDS), st.integers(1, 400), st.integers(-9, 9)),
        min_size=1,
        max_size=8,
    )
)
def test_songs_are_ordered_disjoint_and_inside_the_recording(parts):
    script = ", ".join(f"break {odds}, {kind} {seconds}" for kind, seconds, odds in parts)
    found = songs(script)
    edges = [0, *(edge for song in found for edge in song), sum(part[1] for part in parts)]
    assert edges == sorted(edges)
    assert all(start < end for start, end in found)
