"""Which extras `run` and `run.cmd` install for a command."""

import pytest

from scripts.install import ROOT, extras_for


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        ("", ""),
        ("song a.lrc --to en", ""),
        ("song stream", ""),
        ("song a.txt --audio a.mp3 --align", "streams"),
        ("song a.lrc --model local", "local"),
        ("stream a.flv --model=local", "local streams"),
        ("export 1 --format anki --model local", "anki local"),
        ("up", "anki streams"),
        ("worker", "celery streams"),
        ("worker --queue model", "celery"),
        ("worker --queue model --queue=media", "celery streams"),
        ("test", "test-core"),
        ("test --all", "test"),
        ("lint", "lint test"),
    ],
)
def test_a_command_gets_the_extras_that_it_needs(command, extras):
    assert extras_for(command.split(), {}) == extras.split()


def test_settings_in_the_environment_need_extras_too():
    settings = {"BACKLINE_MODEL": "local", "BACKLINE_BROKER_URL": "redis://127.0.0.1"}

    assert extras_for(["list"], settings) == ["celery", "local"]


def test_the_batch_file_has_the_line_ends_of_windows():
    script = (ROOT / "run.cmd").read_bytes()

    assert script.count(b"\n") == script.count(b"\r\n") > 0
