"""The ASS for a video, as libass draws it."""

import numpy as np
import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.song_analysis.exports.karaoke import to_karaoke_ass
from pipelines.song_analysis.result import Line, Song, Word
from resources.lyric_files.lyrics import WordTime

SIZE = (1920, 1080)


def script_of(words, *, language="ja", size=SIZE, **fields):
    words = [Word(surface=surface, reading=reading) for surface, reading in words]
    text = "".join(word.surface for word in words)
    line = Line(number=1, text=text, start_ms=0, end_ms=4000, state="ok", words=words, **fields)
    song = Song(id="song-1", title="A song", language=language, to="en", lines=(line,))
    return pysubs2.SSAFile.from_string(to_karaoke_ass(song, size))


@pytest.fixture
def draw(tmp_path):
    """Return the red of each pixel, with some of a script's events drawn on black."""
    pytest.importorskip("av")
    from resources.errors import WorkError
    from resources.media.burning import require_fonts
    from tests.support.recordings import ffmpeg

    try:
        require_fonts("山好")
    except WorkError as problem:
        pytest.skip(str(problem))

    def draw(script, keep=lambda event: True, *, at=0, size=SIZE):
        shown = pysubs2.SSAFile.from_string(script.to_string("ass"))
        shown.events = list(filter(keep, shown))
        shown.save(str(path := tmp_path / "shown.ass"))
        black = f"color=s={size[0]}x{size[1]}:r=1,format=rgb24,ass={path},trim=start={at}"
        raw = ffmpeg("-f", "lavfi", "-i", black, "-frames:v", "1", "-f", "rawvideo", "-").stdout
        return np.frombuffer(raw, np.uint8).reshape(size[1], size[0], 3)[:, :, 0]

    return draw


def columns(picture, brighter_than=90):
    found = np.flatnonzero((picture > brighter_than).any(axis=0))
    return found[0], found[-1]


@pytest.mark.parametrize("font", ["Noto Sans CJK JP", "DejaVu Serif"])
def test_a_reading_stands_over_its_word_in_any_font(draw, font):
    script = script_of(
        [("Oh my little ", None), ("志", "こころざし"), ("山", "やま"), ("へ", None)]
    )
    for style in script.styles.values():
        style.fontname = font
    original = next(event for event in script if event.style == "Original")
    original.text = original.text.replace("山", r"{\alpha0}山{\alpha&HFF&}")
    original.text = r"{\alpha&HFF&}" + original.text

    word = columns(draw(script, lambda event: event.style == "Original"))
    reading = columns(draw(script, lambda event: "やま" in event.text))
    neighbour = columns(draw(script, lambda event: "こころざし" in event.text))

    assert np.mean(reading) == pytest.approx(np.mean(word), abs=4)
    assert neighbour[1] < reading[0]


def test_long_lines_stay_inside_an_upright_picture(draw):
    size = (540, 960)
    script = script_of(
        [("装", "zhuāng"), ("满", "mǎn")] * 11,
        language="zh",
        size=size,
        translation="A translation that is much too long for one row of this picture, " * 2,
    )

    left, right = columns(draw(script, size=size))

    assert 10 < left < right < size[0] - 10


def test_words_are_highlighted_as_they_are_sung(draw):
    times = [WordTime(start=at, end=at + 1, start_ms=at * 1000) for at in range(4)]
    script = script_of([("山山山山", None)], word_times=times)

    unsung = [columns(draw(script, at=second), brighter_than=200) for second in range(4)]

    quarter = (unsung[0][1] - unsung[0][0]) / 4
    assert np.diff([left for left, _ in unsung]) == pytest.approx([quarter] * 3, abs=8)


def test_a_line_without_word_times_is_not_highlighted():
    assert r"\k" not in script_of([("山", "やま")]).to_string("ass")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text("ab 山の、{}\\N\n", min_size=1, max_size=30), min_size=1, max_size=8),
    st.booleans(),
)
def test_every_character_is_shown_once_and_none_is_markup(surfaces, has_readings):
    script = script_of([(each, "よみ" if has_readings else None) for each in surfaces])

    shown = "".join(event.plaintext for event in script if event.style == "Original")

    expected = "".join(surfaces).translate(str.maketrans("{}\\", "｛｝＼"))
    assert "".join(shown.split()) == "".join(expected.split())
