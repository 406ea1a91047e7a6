"""Placing lines from their matches. The matches are made up, so no model runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resources.alignment.listener import Tokens, Trace
from resources.alignment.matches import exact_match, transcript_matches
from resources.alignment.placement import Song, place_lines
from resources.alignment.words import sung_words
from resources.phonetic import phonetic

FILE = np.arange(20) * 4.0 + 10


def trace(times, focus=0.6):
    return Trace(np.array(times, float), np.full(len(times), focus), np.full(len(times), -0.5))


def heard_at(start):
    return exact_match(trace(start + np.linspace(0, 3, 7)))


def place(heard, file=None, voice=None, duration=200):
    """`heard` has each line's starts: a number, a list of them, or None."""
    found = [[] if each is None else np.atleast_1d(each) for each in heard]
    if voice is None:
        voice = [start + second for starts in found for start in starts for second in range(3)]
    song = Song(np.full(len(heard), 24.0), file, duration, np.sort(voice))
    return place_lines(song, [list(map(heard_at, starts)) for starts in found])


def starts(placed):
    return [line.start if line.is_sung else None for line in placed]


def without(times, *lines):
    return [None if at in lines else time for at, time in enumerate(times)]


def test_a_file_is_moved_to_another_offset_and_tempo_also_where_nothing_was_heard():
    true = FILE * 1.08 - 6
    heard = without(true, 3, 4, 11)
    heard[7] += 1.6

    placed = place(heard, FILE)

    assert starts(placed) == pytest.approx(true, abs=0.01)
    assert [at for at, line in enumerate(placed) if line.timing == "file"] == [3, 4, 7, 11]


def test_a_verse_that_was_cut_is_not_sung_and_a_longer_interlude_moves_what_follows():
    true = without([*FILE[:10], *(FILE[10:15] - 16), *(FILE[15:] + 5)], 6, 7, 8, 9)
    assert starts(place(true, FILE)) == pytest.approx(true, abs=0.01)


@pytest.mark.parametrize("file", [FILE, None])
def test_a_last_verse_is_sung_only_if_a_voice_is_heard_there(file):
    heard = without(FILE, 16, 17, 18, 19)

    assert starts(place(heard, file))[16:] == [None] * 4
    placed = place(heard, file, voice=np.arange(10, 90))[16:]
    assert starts(placed) == pytest.approx(FILE[16:], abs=1.5)
    assert {line.timing for line in placed} == {"estimated"}


def test_a_singer_who_does_not_keep_to_the_file_is_followed():
    true = FILE + np.random.default_rng(1).uniform(0, 2, len(FILE)).cumsum() + [0, 1] * 10
    assert starts(place(true, FILE)) == pytest.approx(true, abs=0.5)


def test_each_repeat_of_a_line_takes_its_own_place():
    chorus = [14, 22, 26]
    assert starts(place([10, chorus, 18, chorus, chorus])) == [10, 14, 18, 22, 26]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 30), st.lists(st.floats(0, 195), max_size=3)),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
)
def test_any_matches_give_every_sung_line_a_time_in_the_audio(lines, is_timed):
    steps, heard = zip(*lines, strict=True)

    placed = place(heard, np.cumsum(steps, dtype=float) if is_timed else None)

    assert len(placed) == len(lines)
    assert all(0 <= line.start <= 200 and line.length > 0 for line in placed if line.is_sung)


@pytest.mark.parametrize(
    ("line", "transcript", "japanese"),
    [
        ("夢は今も巡りて", "うさぎおいしかのやま ゆめはいまもめぐりて", True),
        ("芬芳美丽满枝桠", "好一朵美麗的茉莉花 分方美力滿之牙", False),
    ],
)
def test_a_line_is_matched_to_other_characters_that_sound_the_same(line, transcript, japanese):
    sound, before, heard = phonetic([line, transcript.split()[0], transcript], japanese=japanese)

    (match,) = transcript_matches(sound, 6, heard, np.arange(len(heard), dtype=float))

    assert match.start == len(before)


def test_words_are_timed_by_character_without_spaces_and_not_at_all_if_unsure():
    text = "きょう go on!"
    tokens = Tokens((0,) * 5, ((0, 2), (2, 3), (3, 6), (6, 9), (9, 10)))
    times = [1, 2, 3, 4, 5]

    words = sung_words(text, tokens, trace(times), 1000, 4500)

    assert [(text[w.start : w.end], w.start_ms, w.end_ms) for w in words] == [
        ("きょ", 1000, 2000),
        ("う", 2000, 3000),
        ("go", 3000, 4000),
        ("on!", 4000, 4500),
    ]
    assert sung_words(text, tokens, trace(times, focus=0.1), 1000, 4500) == ()
