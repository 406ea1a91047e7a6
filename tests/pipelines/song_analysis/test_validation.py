import json
from pathlib import Path

import pytest

from pipelines.song_analysis import assembly
from pipelines.song_analysis.assembly import validate
from pipelines.song_analysis.result import Song
from resources.lyric_files import read_file
from tests.support.driver import verses


@pytest.mark.parametrize(
    ("damage", "check", "lines"),
    [
        (lambda lines: lines.pop(), "lines_in_order", (3,)),
        (lambda lines: lines.append(lines[0]), "lines_in_order", (4,)),
        (lambda lines: lines.reverse(), "lines_in_order", (1, 3)),
        (lambda lines: lines[1].update(start_ms=1), "times_kept", (2,)),
        (lambda lines: lines[2]["words"].pop(), "words_join", (3,)),
        (lambda lines: lines[0].update(translation=None), "lines_analysed", (1,)),
    ],
)
def test_each_check_names_the_lines_that_break_it(backline, model, damage, check, lines):
    path = backline.write(verses(3))
    result = json.loads(Path(backline.json("song", path).item["files"]["json"]).read_text())
    damage(result["lines"])

    findings = validate(Song.model_validate(result), read_file(path))

    assert {finding.check: finding.lines for finding in findings}[check] == lines


def test_a_result_that_lost_a_line_on_its_way_to_disk_fails_the_song(backline, monkeypatch):
    write = assembly._write_once

    def lose_a_line(home, record, song, formats):
        return write(home, record, song.model_copy(update={"lines": song.lines[:-1]}), formats)

    monkeypatch.setattr(assembly, "_write_once", lose_a_line)

    done = backline.json("song", backline.write(verses(3)))

    assert (done.code, done.item["reason"]) == (1, "validation_failed")
    assert "lines_in_order at line 3" in done.item["message"]
