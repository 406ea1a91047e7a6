import subprocess
import sys
from pathlib import Path

import pytest

from pipelines.song_analysis.exports import FORMATS, render, usual_formats
from pipelines.song_analysis.result import Song
from resources.errors import Refused
from tests.pipelines.song_analysis.exports.songs import CREDIT, furusato, line, line_of, song, word
from tests.support.shared_data import ROOT

TEXT_FORMATS = [name for name in FORMATS if name not in ("json", "anki")]


def test_listing_the_formats_loads_no_heavy_library():
    code = "import sys, pipelines.song_analysis.exports; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"pandas", "jinja2", "pysubs2", "genanki", "babel", "dagster"} & set(loaded)


def test_no_export_takes_the_name_of_a_lyric_file_or_of_another_export():
    suffixes = {format.suffix for format in FORMATS.values()}
    assert len(suffixes) == len(FORMATS)
    assert not suffixes & {".lrc", ".srt", ".ass", ".vtt", ".txt"}


def test_subtitles_are_usual_only_for_a_song_with_times():
    assert usual_formats(song(line("a"))) == ("json", "md", "lrc", "html", "csv")
    assert usual_formats(song(line("a", 0))) == ("json", "md", "lrc", "srt", "ass", "html", "csv")


def test_an_unknown_format_is_refused_with_the_choices():
    with pytest.raises(Refused, match=r"'pdf'.*json, md"):
        render(furusato(), "pdf")


@pytest.mark.parametrize("format", ["srt", "ass"])
def test_subtitles_of_a_song_without_times_are_refused(format):
    with pytest.raises(Refused, match="has no times"):
        render(song(line("a")), format)


def test_json_reads_back_as_the_same_song():
    assert Song.model_validate_json(render(furusato(), "json")) == furusato()


@pytest.mark.parametrize("format", TEXT_FORMATS)
def test_without_a_model_the_files_own_translation_is_used(format):
    bare = song(line("山", 0, file_translation="הר גבוה"), line("川", 2000), model=None)
    text = render(bare, format).decode()
    assert text.count("הר גבוה") == 1
    assert "None" not in text


@pytest.mark.parametrize("format", ["md", "html", "csv"])
def test_an_export_that_quotes_meanings_credits_the_dictionary(format):
    quoted = song(line_of(word("花", "huā", meaning="flower")), language="zh", credits=(CREDIT,))
    assert CREDIT in render(quoted, format).decode()


@pytest.mark.parametrize("format", ["md", "html"])
def test_a_failed_line_says_why(format):
    failed = song(line("山", state="failed", reason="refused", message="The model refused."))
    assert "Not analysed: The model refused." in render(failed, format).decode()


@pytest.mark.parametrize("format", ["json", "md", "lrc", "html", "csv", "anki"])
def test_a_song_without_words_is_still_written(format):
    assert render(song(line("♪", words=())), format)


def test_a_missing_audio_file_is_refused():
    with pytest.raises(Refused, match=r"absent\.mp3 cannot be read"):
        render(furusato(), "html", audio=Path("absent.mp3"))


@pytest.mark.parametrize("content", [b"", b"[00:01.00]lyrics", "[ti:歌]".encode("utf-16")])
def test_a_file_that_is_not_audio_is_refused_whatever_its_name(tmp_path, content):
    (tmp_path / "song.mp3").write_bytes(content)
    with pytest.raises(Refused, match="not audio"):
        render(furusato(), "html", audio=tmp_path / "song.mp3")


def test_audio_too_large_to_embed_is_refused_naming_the_limit(tmp_path):
    with (tmp_path / "song.flac").open("wb") as file:
        file.write(b"fLaC")
        file.truncate(60_000_001)
    with pytest.raises(Refused, match="60 MB"):
        render(furusato(), "html", audio=tmp_path / "song.flac")
