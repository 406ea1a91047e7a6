import os
import shutil

import pytest

from resources.git import BranchMoved, GitError, Repository, WouldTouchWork
from tests.support.repositories import commit, git


@pytest.fixture
def new(repo, base):
    files = {"a.txt": b"new\n", "added.txt": b"new", "added.log": b"new", "out/x.log": b"new"}
    return repo.commit_files(base, files, "Work")


def test_a_checkout_advances_around_unrelated_work_and_only_once(repo, base, new):
    git(repo.root, "config", "branch.main.mergeOptions", "--squash")
    (repo.root / "src/b.txt").write_text("mine")
    repo.advance("main", base, new)
    assert repo.find("main") == new
    assert git(repo.root, "status", "--porcelain") == "M src/b.txt"
    later = commit(repo.root, {"c": "c"})
    repo.advance("main", base, new)
    assert repo.find("main") == later


@pytest.mark.parametrize("path", ["a.txt", "added.txt", "added.log", "added.log/mine", "out"])
def test_changed_untracked_and_ignored_files_stop_the_move(repo, base, new, path):
    git(repo.root, "config", "merge.autoStash", "true")
    (repo.root / path).parent.mkdir(exist_ok=True)
    (repo.root / path).write_text("mine")
    with pytest.raises(WouldTouchWork, match=f"in the way: {path.split('/')[0]}"):
        repo.advance("main", base, new)
    assert (repo.root / path).read_text() == "mine"
    assert repo.find("main") == base
    assert repo.find("refs/stash") is None


def test_an_uncommitted_deletion_stops_the_move(repo, base, new):
    (repo.root / "a.txt").unlink()
    with pytest.raises(WouldTouchWork, match=r"a\.txt"):
        repo.advance("main", base, new)


@pytest.mark.parametrize(
    "command", [("merge", "--no-commit", "--no-ff", "side"), ("rebase", "-i", "--root")]
)
def test_a_branch_in_mid_operation_is_not_moved(repo, base, new, command):
    repo.set_branch("side", repo.commit_files(base, {"side": b""}, "Side"))
    git(repo.root, "-c", "sequence.editor=echo break >", *command)
    with pytest.raises(WouldTouchWork, match=f"middle of a {command[0]}"):
        repo.advance("main", base, new)
    assert repo.find("main") == base


def test_a_branch_that_moved_or_went_is_reported(repo, base, new):
    moved = commit(repo.root, {"c": "c"})
    with pytest.raises(BranchMoved, match=moved[:12]):
        repo.advance("main", base, new)
    with pytest.raises(BranchMoved, match="gone"):
        repo.advance("other", base, new)
    with pytest.raises(GitError, match="does not follow"):
        repo.advance("main", moved, new)


def test_a_branch_is_advanced_in_whichever_worktree_has_it(repo, base, new, tmp_path):
    side = tmp_path / "side 歌"
    git(repo.root, "worktree", "add", "-b", "side", str(side))
    repo.advance("side", base, new)
    Repository.open(side).advance("main", base, new)
    assert (side / "a.txt").read_text() == (repo.root / "a.txt").read_text() == "new\n"


def test_a_branch_whose_worktree_was_deleted_just_moves(repo, base, new, tmp_path):
    git(repo.root, "worktree", "add", "-b", "side", str(tmp_path / "side"))
    shutil.rmtree(tmp_path / "side")
    repo.advance("side", base, new)
    assert (repo.find("side"), repo.find("main")) == (new, base)


def test_the_users_running_git_is_waited_for(repo, base, new):
    (repo.git_dir / "index.lock").touch()
    with pytest.raises(GitError, match=r"index\.lock") as raised:
        repo.advance("main", base, new)
    assert raised.value.retryable
    assert (repo.git_dir / "index.lock").exists()


def test_our_branch_moves_freely_until_the_user_checks_it_out(repo, base, new):
    repo.set_branch("ours", new)
    repo.set_branch("ours", base)
    git(repo.root, "switch", "ours")
    repo.set_branch("ours", new)
    assert (repo.root / "a.txt").read_text() == "new\n"
    with pytest.raises(BranchMoved, match="checked out"):
        repo.set_branch("ours", repo.commit_files(base, {"c": b""}, "Other"))


def test_a_lock_left_by_a_killed_git_does_not_block_our_branch(repo, base):
    lock = repo.git_dir / "refs/heads/ours.lock"
    lock.touch()
    os.utime(lock, (1, 1))
    repo.set_branch("ours", base)
    assert repo.find("ours") == base


@pytest.mark.parametrize("name", ["", "HEAD", "-d", "a b", "../x", "a\0"])
def test_a_bad_branch_name_is_an_error(repo, base, name):
    with pytest.raises(GitError, match="not a name"):
        repo.set_branch(name, base)
