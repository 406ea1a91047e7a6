import json
import shutil
import subprocess

import pysubs2
import pytest

from pipelines.song_analysis.exports import FORMATS, render
from resources.lyric_files import read_bytes
from tests.pipelines.song_analysis.exports.songs import furusato, line, song


def lrc_rows(*lines):
    return render(song(*lines), "lrc").decode().splitlines()[1:]


def events(format, *lines):
    return pysubs2.SSAFile.from_string(render(song(*lines), format).decode(), format_=format).events


def test_lrc_puts_the_translation_on_the_stamp_of_its_line():
    assert lrc_rows(line("山", 0, "hill"), line("川", 61_234, "river"), line("海", 6_000_500)) == [
        "[00:00.00]山",
        "[00:00.00]hill",
        "[01:01.234]川",
        "[01:01.234]river",
        "[100:00.50]海",
    ]


def test_lrc_of_a_song_without_times_has_no_stamps():
    assert lrc_rows(line("山", None, "hill"), line("川")) == ["山", "hill", "川"]


def test_lrc_clears_the_screen_only_where_a_line_ends_before_the_next():
    rows = lrc_rows(line("a", 0, end_ms=1000), line("b", 1000, end_ms=2000), line("c", 9000))
    assert rows == ["[00:00.00]a", "[00:01.00]b", "[00:02.00]", "[00:09.00]c"]


def test_stamps_tags_and_newlines_stay_text_in_lrc():
    assert lrc_rows(line("a\nb [oh]", 0, "[00:01.00]c\n[offset:500] <00:02.00>")) == [
        "[00:00.00]a b [oh]",
        "[00:00.00]［00:01.00］c ［offset:500］ ＜00:02.00＞",
    ]


@pytest.mark.parametrize("format", ["srt", "ass"])
def test_a_missing_end_is_the_next_start_but_never_a_whole_interlude(format):
    lines = line("a", 0), line("b", 0), line("c", 3000), line("d", 60_000, end_ms=3_700_000)
    times = [(event.start, event.end) for event in events(format, *lines)]
    assert times == [(0, 3000), (0, 3000), (3000, 13_000), (60_000, 3_700_000)]


def test_arrows_tags_and_blank_lines_stay_text_in_srt():
    cue = "<i>x</i> {\\an8}\n\n2\n00:00:05,000 --> 00:00:06,000"
    rows = render(song(line("a\n\nb <3", 1001, cue)), "srt").decode().splitlines()
    assert rows == [
        "1",
        "00:00:01,001 --> 00:00:11,001",
        "a b <3",
        "＜i>x＜/i> ｛＼an8｝ 2 00:00:05,000 → 00:00:06,000",
        "",
    ]


def test_ass_has_a_style_for_each_language_and_obeys_no_override():
    shown = {e.style: e.plaintext for e in events("ass", line("a,\nb", 0, "{\\b1}c\\Nd"))}
    assert shown == {"Original": "a,\nb", "Translation": "｛＼b1｝c＼Nd"}


@pytest.mark.parametrize("format", ["lrc", "srt", "ass"])
def test_a_timed_export_reads_back_as_the_same_lines(format):
    lyrics = read_bytes(render(furusato(), format), f"song{FORMATS[format].suffix}")
    assert [(each.start_ms, each.text, each.translation) for each in lyrics.lines] == [
        (each.start_ms, each.text, each.translation) for each in furusato().lines
    ]


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="there is no 'ffprobe' on the PATH")
@pytest.mark.parametrize(("format", "events_per_line"), [("lrc", 2), ("srt", 1), ("ass", 2)])
def test_ffmpeg_recognises_a_timed_export_and_finds_the_same_times(format, events_per_line):
    command = ["ffprobe", "-v", "warning", "-of", "json", "-show_format", "-show_packets", "-"]
    probe = subprocess.run(command, input=render(furusato(), format), capture_output=True)
    found = json.loads(probe.stdout)
    assert (found["format"]["format_name"], probe.stderr) == (format, b"")
    starts = [float(packet["pts_time"]) for packet in found["packets"]]
    assert starts == sorted([1.0, 4.0, 7.25] * events_per_line)
