"""The command line itself: what it refuses, what it prints, and how it exits."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.driver import EXAMPLES, verses
from tests.support.fakes.model_server import answer, completion
from tests.support.shared_data import shared_data


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"", "empty"), (bytes(range(256)) * 8, "binary")],
    ids=["missing", "empty", "binary"],
)
def test_an_unusable_file_gets_one_line_and_costs_nothing(backline, model, content, cause):
    path = backline.folder / "song.lrc"
    if content is not None:
        path.write_bytes(content)

    done = backline("song", path)

    (line,) = done.err.splitlines()
    assert (done.code, done.out) == (2, "")
    assert "song.lrc" in line
    assert cause in line.lower()
    assert (backline.json("list").items, model.asked) == ([], [])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--to", "Elvish-ish"], "not a known language"),
        (["--model", "some-model"], "OPENAI_API_KEY"),
        (["--encoding", "morse"], "morse"),
        (["--out", EXAMPLES / "furusato.lrc"], "cannot be a folder"),
        (["--audio", EXAMPLES / "furusato.lrc"], "furusato.lrc"),
        (["--glossary", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_a_flag_that_cannot_work_is_refused_before_an_item_is_made(backline, flags, cause):
    done = backline("song", EXAMPLES / "furusato.lrc", *flags)

    assert done.code == 2
    assert cause in done.err
    assert backline.json("list").items == []


def test_help_does_not_import_dagster():
    script = (
        "import sys; from backline.cli import cli\n"
        "for words in ([], *([name] for name in cli.commands)):\n"
        "    cli([*words, '--help'], standalone_mode=False)\n"
        "print('loaded:', {'dagster', 'openai', 'pandas', 'sqlalchemy'} & sys.modules.keys())"
    )

    printed = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert "Analyse lyrics line by line" in printed
    assert printed.endswith("loaded: set()\n")


def test_the_table_shows_lyrics_and_replies_as_text(backline, model):
    sly = "[bold]loud[/bold] :smile: \x1b[2J"
    model.script = lambda request: completion(answer(request, translation=sly))

    done = backline("song", backline.write(["I see [red]you[/red] there"]))

    assert "I see [red]you[/red] there" in done.out
    assert "[bold]loud[/bold] :smile:" in done.out
    assert "\x1b" not in done.out
    assert "A theme." in done.out
    assert "song.en.bilingual.lrc" in done.out


def test_progress_goes_to_standard_error(backline, model):
    model.delay = 0.5

    done = backline.json("song", backline.write(verses(3)))

    assert "/3 lines" in done.err
    assert done.item["state"] == "succeeded"


def test_lyrics_come_from_standard_input(backline):
    done = backline.json("song", "-", stdin=(EXAMPLES / "molihua.lrc").read_bytes())

    assert (done.code, done.item["title"], len(done.item["lines"])) == (0, "茉莉花", 7)


def test_a_file_name_that_is_not_text_still_works(backline):
    path = backline.folder / os.fsdecode(b"-caf\xe9 \n.txt")
    path.write_text("A line to sing\n")

    done = backline.json("song", path)

    assert done.code == 0
    assert done.item["files"]["json"].endswith("/caf\ufffd \ufffd.en.json")


def test_detach_only_queues_and_list_shows_the_newest_first(backline, model):
    first = backline.json("song", backline.write(verses(1)), "--detach")
    second = backline.json("song", backline.write(verses(2), "other.lrc")).item

    assert (first.code, first.item["state"], first.item["run_ids"]) == (0, "queued", [])
    assert [item["id"] for item in backline.json("list").items] == [second["id"], first.item["id"]]
    assert backline.json("list", "--state", "queued").item["id"] == first.item["id"]
    assert first.item["id"] in backline("list").out
    assert backline("list", "--state", "finished").code == 2


def test_the_start_of_an_id_is_enough(backline):
    ids = [backline.json("song", backline.write(verses(n)), "--detach").item["id"] for n in (1, 2)]

    assert backline.show(ids[0].removeprefix("song-")[:8])["id"] == ids[0]
    assert "Type more" in backline("show", "song-").err


@pytest.mark.parametrize("command", ["show", "retry", "resume", "cancel"])
@pytest.mark.parametrize("typed", ["song-ffff", "%", "", "歌"])
def test_an_unknown_id_is_refused(backline, command, typed):
    backline("song", backline.write(verses(1)), "--detach")

    done = backline(command, typed)

    assert done.code == 2
    assert "No item has the id" in done.err


def test_cancel_is_refused_once_a_song_has_succeeded_and_retry_does_nothing(backline):
    song = backline.json("song", backline.write(verses(1))).item

    assert "already ended as succeeded" in backline("cancel", song["id"]).err
    assert backline.json("retry", song["id"]).item["history"] == song["history"]


def test_the_machines_have_every_specified_edge(backline):
    specified = json.loads(shared_data("spec/transitions.json").read_text())

    machines = backline.json("states").item

    assert {"analysis_job", "analysis_task"} <= machines.keys()
    for name, edges in machines.items():
        assert [edge for edge in specified[name] if edge not in edges] == []


def test_the_page_on_states_has_the_diagrams_that_the_command_prints(backline):
    page = (EXAMPLES.parent / "docs/reference/states.md").read_text()

    assert backline("states", "--mermaid").out.strip() in page
