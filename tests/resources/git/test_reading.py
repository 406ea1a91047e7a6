import os

import pytest

from resources.errors import Refused
from resources.git import Change, GitError, Repository, objects
from tests.support.repositories import commit, git


def test_a_subfolder_and_a_linked_worktree_open_the_same_repository(repo, tmp_path):
    git(repo.root, "worktree", "add", "-b", "side", str(tmp_path / "side"))
    side = Repository.open(tmp_path / "side" / "src")
    assert Repository.open(repo.root / "src") == repo
    assert side == Repository(tmp_path / "side", repo.root / ".git")
    assert (repo.current_branch(), side.current_branch()) == ("main", "side")


@pytest.mark.parametrize(
    ("init", "cause"),
    [([], "not a git repository"), (["init", "--bare"], "bare"), (["init"], "no commits")],
)
def test_an_unusable_folder_is_refused_with_the_cause(tmp_path, init, cause):
    if init:
        git(tmp_path, *init)
    with pytest.raises(Refused, match=cause):
        Repository.open(tmp_path)


def test_a_missing_folder_or_git_is_refused(repo, monkeypatch):
    with pytest.raises(Refused, match="no such folder"):
        Repository.open(repo.root / "nowhere")
    monkeypatch.setenv("PATH", str(repo.root))
    with pytest.raises(Refused, match="git is not installed"):
        Repository.open(repo.root)


def test_another_users_repository_is_refused_with_the_fix(repo, wrap_git):
    wrap_git("export GIT_TEST_ASSUME_DIFFERENT_OWNER=1")
    with pytest.raises(Refused, match=r"belongs to another user.*safe\.directory"):
        Repository.open(repo.root)


def test_only_names_of_commits_are_found(repo, base):
    git(repo.root, "tag", "-a", "v1", "-m", "One")
    assert {repo.find(name) for name in ("HEAD", "v1", base[:8])} == {base}
    odd = ["", "--all", "-h", "^main", "main..main", "main:a.txt", "a\0b", "main@{9}", "0" * 40]
    assert {repo.find(name) for name in odd} == {None}
    with pytest.raises(GitError, match="no commit named '--output=x'"):
        repo.diff(base, "--output=x")


def test_a_detached_head_is_on_no_branch(repo):
    git(repo.root, "switch", "--detach")
    assert repo.current_branch() is None


def test_looking_for_uncommitted_work_leaves_the_index_alone(repo):
    index = (repo.git_dir / "index").read_bytes()
    os.utime(repo.root / "a.txt", (1, 1))
    (repo.root / "ignored.log").touch()
    assert not repo.has_uncommitted_work()
    (repo.root / "new.txt").touch()
    assert repo.has_uncommitted_work()
    assert (repo.git_dir / "index").read_bytes() == index


def test_history_is_read_as_changes_a_diff_and_a_log(repo, base):
    (repo.root / "link").symlink_to("a.txt")
    git(repo.root, "add", "link")
    git(repo.root, "update-index", "--add", "--cacheinfo", f"160000,{base},module")
    new = commit(repo.root, {"a.txt": b"\xff\n", "src/b.txt": None, "歌.txt": "b\n"}, "改\n\nBody")
    assert repo.changes(base, new) == [
        Change("a.txt", b"a\n", b"\xff\n"),
        Change("link", None, b"a.txt"),
        Change("module", None, base.encode()),
        Change("src/b.txt", b"b\n", None),
        Change("歌.txt", None, b"b\n"),
    ]
    assert all(repo.read(new, each.path) == each.after for each in repo.changes(base, new))
    assert "-a\n+\ufffd\n" in repo.diff(base, new)
    assert "b/歌.txt" in repo.diff(base, new)
    assert repo.log(base, new) == [f"{new[:7]} 改"]
    assert repo.is_ancestor(base, new)
    assert not repo.is_ancestor(new, base)


def test_what_is_no_file_reads_as_none(repo, base):
    paths = ["src", "src/", "", "*.txt", "../a.txt", "/a.txt", "a\0", ":/a.txt", "a.txt/x"]
    assert {repo.read(base, path) for path in paths} == {None}


def test_a_large_file_is_listed_as_changed_without_being_loaded(repo, base, monkeypatch):
    monkeypatch.setattr(objects, "LARGE_BYTES", 100)
    old = repo.commit_files(base, {"big": b"x" * 500}, "Add")
    new = repo.commit_files(old, {"big": b"y" * 500}, "Change")
    [change] = repo.changes(old, new)
    assert change.before != change.after
    assert change.after.startswith(b"\0A large file of 500 bytes")
    assert repo.read(new, "big") == b"y" * 500
