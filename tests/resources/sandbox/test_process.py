"""How a command ends, and what is kept of its output."""

import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resources.llm.errors import CallAborted
from resources.sandbox.process import Output


@pytest.fixture
def sleeper():
    """A long sleep that can be told from every other process."""
    return f"sleep 250.{uuid.uuid4().int}"


def running(sleeper):
    return any(each.info["cmdline"] == sleeper.split() for each in psutil.process_iter(["cmdline"]))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_exit_code_and_both_streams_come_back_as_plain_text(repo, confined):
    ran = repo.run(
        r"printf '\e[31m赤\e[0m\0\xff\r\n'; echo two >&2; cat; exit 7", confined=confined
    )

    assert (ran.exit_code, ran.output) == (7, "赤\ufffd\ntwo\n")


def test_the_time_limit_ends_a_detached_child(repo, sleeper, confined):
    def once_it_runs():
        if not (repo.work / "seen").exists():
            wait_until(lambda: running(sleeper))
            (repo.work / "seen").touch()

    looks = iter([lambda: None])  # The first look comes before the command starts.
    sandbox = repo.sandbox(confined=confined, stopping=lambda: next(looks, once_it_runs)())

    ran = sandbox.run(f"echo hanging; trap '' TERM; (setsid {sleeper} &); sleep 250", repo.work, 1)

    assert ran.exit_code is None and ran.output.startswith("hanging\n")
    wait_until(lambda: not running(sleeper))


def test_a_child_left_behind_neither_delays_nor_survives_the_end(repo, sleeper, confined):
    def tell_it():
        if running(sleeper):
            (repo.work / "up").touch()

    command = f"setsid {sleeper} & until test -e up; do sleep 0.01; done"

    assert repo.run(command, confined=confined, stopping=tell_it).exit_code == 0
    wait_until(lambda: not running(sleeper))


def test_stopping_aborts_and_ends_the_command(repo, sleeper, confined):
    with pytest.raises(CallAborted):
        repo.run(f"setsid {sleeper} & wait", confined=confined, stopping=lambda: running(sleeper))

    wait_until(lambda: not running(sleeper))


def test_our_death_ends_the_command_and_leaves_nothing_to_commit(repo, sleeper, tmp_path, confined):
    repo.venv(".venv")
    code = (
        "import sys; from pathlib import Path; from resources.sandbox import Project, Sandbox\n"
        "root, work = map(Path, sys.argv[1:3])\n"
        "project = Project.here(root, root / '.git')\n"
        "watching = lambda: (work / '.venv').exists() and (root / 'watching').touch()\n"
        f"sandbox = Sandbox(project, confined={confined}, stopping=watching)\n"
        "sandbox.run(sys.argv[3], work, 250)"
    )
    command = f"{'setsid' if confined else ''} {sleeper} & wait"
    line = ["env", f"TMPDIR={tmp_path}", sys.executable, "-c", code, repo.root, repo.work, command]
    with subprocess.Popen(line) as engine:
        try:
            wait_until(lambda: running(sleeper) and (repo.root / "watching").exists())
        finally:
            engine.kill()

    wait_until(lambda: not running(sleeper))
    assert repo.git("status", "--short", cwd=repo.work) == ""
    assert repo.run("where", confined=confined).output == "base\n"
    assert not (repo.work / ".venv").exists()


def test_a_flood_of_output_keeps_its_head_and_tail(repo):
    ran = repo.run("echo first; yes | head -c 30000000; echo last")

    assert (ran.output[:6], ran.output[-5:]) == ("first\n", "last\n")
    assert "bytes left out" in ran.output
    assert len(ran.output) < 1_001_000


def test_endless_output_does_not_defeat_the_time_limit(repo):
    assert repo.sandbox().run("yes", repo.work, 0.3).exit_code is None


@pytest.mark.parametrize("command", ["echo \0", "#" * 200_000], ids=["NUL", "long"])
def test_a_command_that_no_shell_can_take_says_why(repo, command):
    ran = repo.run(command)

    assert (ran.exit_code, "A command must" in ran.output) == (126, True)


def test_threads_share_a_sandbox_and_a_worktree(repo, confined):
    repo.venv(".venv")
    sandbox, folders = repo.sandbox(confined=confined), [repo.work, repo.worktree("other")] * 3

    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda folder: sandbox.run(".venv/bin/where", folder, 60), folders)

    assert [ran.output for ran in runs] == ["base\n"] * 6


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.binary(max_size=40) | st.sampled_from([b"\x1b[", b"\x1b]", b"1m", b"\r"])))
def test_output_is_bounded_plain_and_the_same_however_it_arrives(chunks):
    pieces, whole = Output(half=16), Output(half=16)
    for chunk in chunks:
        pieces.add(chunk)
    whole.add(b"".join(chunks))

    assert pieces.text() == whole.text()
    assert len(pieces.text()) < 64
    assert all(character >= " " or character in "\n\t" for character in pieces.text())
