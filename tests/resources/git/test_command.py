import fcntl
import signal
import subprocess
import sys

import pytest

from resources.git import GitError, command
from tests.support.repositories import git


def do_everything(repo, base, folder):
    repo.checkout(folder, base)
    (folder / "a.txt").write_text("changed\n")
    ours = repo.commit_all(folder, base, "Ours")
    merged = repo.merge(ours, repo.commit_files(base, {"c": b"c"}, "Theirs"), "Merge").commit
    repo.set_branch("backline/task", merged)
    repo.advance("main", base, merged)
    repo.remove_checkout(folder)
    assert "+changed" in repo.diff(base, merged)
    assert not repo.has_uncommitted_work()


def test_no_hook_monitor_signer_or_differ_is_run(repo, base, tmp_path):
    script = f"#!/bin/sh\ntouch '{tmp_path}/ran'\nexit 1\n"
    for name in ("post-checkout", "post-merge", "post-index-change", "reference-transaction"):
        hook = repo.git_dir / "hooks" / name
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(script)
        hook.chmod(0o755)
    for name in ("core.fsmonitor", "gpg.program", "diff.external", "core.pager"):
        git(repo.root, "config", name, f"'{hook}'")
    for name in ("commit.gpgSign", "merge.verifySignatures"):
        git(repo.root, "config", name, "true")
    do_everything(repo, base, tmp_path / "work")
    assert not (tmp_path / "ran").exists()


def test_git_inherits_no_secret_and_no_other_repository(
    repo, base, tmp_path, monkeypatch, wrap_git
):
    wrap_git(f"env >> '{tmp_path}/seen'")
    for name in ("OPENAI_API_KEY", "GIT_DIR", "GIT_INDEX_FILE", "GIT_CONFIG_PARAMETERS"):
        monkeypatch.setenv(name, "planted-value")
    do_everything(repo, base, tmp_path / "work")
    assert b"planted-value" not in (tmp_path / "seen").read_bytes()


def test_a_git_that_hangs_is_ended(repo, monkeypatch, wrap_git):
    wrap_git("sleep 600")
    monkeypatch.setattr(command, "TIME_LIMIT_SECONDS", 0.1)
    with pytest.raises(GitError, match="did not end") as raised:
        repo.find("main")
    assert raised.value.retryable


def test_git_finishes_its_step_after_we_are_killed(repo, base, wrap_git):
    new = repo.commit_files(base, {"a.txt": b"new\n"}, "Change")
    wrap_git('case "$*" in *--ff-only*) kill -KILL $PPID; sleep 0.2;; esac')
    script = (
        "import pathlib, sys; from resources.git import Repository;"
        "Repository.open(pathlib.Path(sys.argv[1])).advance('main', *sys.argv[2:])"
    )
    killed = subprocess.run([sys.executable, "-c", script, repo.root, base, new])
    assert killed.returncode == -signal.SIGKILL
    with (repo.git_dir / "backline-turn").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        assert repo.find("main") == new
    assert not repo.has_uncommitted_work()
