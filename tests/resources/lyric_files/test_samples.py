"""Whole files with known answers: this project's own, and other parsers' public test data."""

import json
from pathlib import Path

import pytest

from resources.errors import Refused
from resources.lyric_files import read_file
from tests.support.shared_data import shared_data

SAMPLES = Path(__file__).parent / "samples"
# AndroidX drops a cue with no number or with two decimals. Those are lyrics worth keeping.
KEPT_THOUGH_ANDROIDX_DROPS_THEM = {
    "androidx-media/srt/typical_missing_sequence.srt": 1,
    "androidx-media/srt/typical_bad_timestamps.srt": 1,
    "androidx-media/vtt/typical_with_bad_timestamps.vtt": 1,
}


def answers(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def described(lyrics, like):
    return [line.model_dump(include=set(like[0])) for line in lyrics.lines]


@pytest.mark.parametrize(("name", "expected"), answers(SAMPLES).items())
def test_a_sample_gives_its_known_lines_without_a_warning(name, expected):
    if "refused" in expected:
        with pytest.raises(Refused, match=f"{name}: {expected['refused']}"):
            read_file(SAMPLES / name)
        return
    lyrics = read_file(SAMPLES / name)
    assert described(lyrics, expected["lines"]) == expected["lines"]
    assert lyrics.language == expected.get("language", "en")
    assert lyrics.warnings == ()


def test_public_subtitles_give_the_cues_their_authors_expect():
    folder = shared_data("data/subtitles")
    for name, expected in answers(folder).items():
        if not expected:
            with pytest.raises(Refused, match="it is empty"):
                read_file(folder / name)
        elif isinstance(expected, list):
            lines = described(read_file(folder / name), expected)
            assert [line for line in lines if line in expected] == expected, name
            assert len(lines) - len(expected) == KEPT_THOUGH_ANDROIDX_DROPS_THEM.get(name, 0), name


@pytest.mark.parametrize("name", ["example.lrc", "example_spec.lrc"])
def test_public_lrc_files_give_the_times_their_author_expects(name):
    folder = shared_data("data/subtitles")
    expected = answers(folder)[f"lrcparser_python/{name}"]
    lyrics = read_file(folder / "lrcparser_python" / name)
    # Upstream lists a translation as a line of its own, so its times come more than once.
    times = {max(0, raw - expected["offset_ms"]) for raw in expected["raw_start_ms"]}
    assert {line.start_ms for line in lyrics.lines} == times
    assert lyrics.language == "en"
