import os
import random
import shutil

import pytest

from resources.git import Change, GitError
from tests.support.repositories import commit, git, make_repository

ODD_NAMES = [
    "a b",
    "歌",
    "-rf",
    "line\nbreak",
    "t\tab",
    'q"',
    "*",
    ":x",
    "a,b",
    os.fsdecode(b"\xff"),
]


def write(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("new")


def changed(repo, old, new):
    return [change.path for change in repo.changes(old, new)]


def test_caches_and_ignored_files_are_left_out_unless_tracked(repo, work):
    parent = commit(repo.root, {"kept.log": "old", "node_modules/kept.js": "old"})
    repo.checkout(work, parent)
    write(work, "x.log", "src/__pycache__/b", "b.pyc", ".venv/x", ".coverage", "node_modules/x")
    assert repo.commit_all(work, parent, "Nothing") == parent
    write(work, "kept.log", "node_modules/kept.js", "new.py")
    new = repo.commit_all(work, parent, "Work")
    assert changed(repo, parent, new) == ["kept.log", "new.py", "node_modules/kept.js"]


def test_the_folders_own_head_and_index_are_not_believed(repo, base, work):
    commit(work, {"own.txt": "own"})
    git(work, "update-index", "--assume-unchanged", "a.txt")
    write(work, "a.txt")
    new = repo.commit_all(work, base, "Work")
    assert changed(repo, base, new) == ["a.txt", "own.txt"]
    assert repo.find(f"{new}^") == base == repo.find("main")


@pytest.mark.parametrize("place", [".", "src", "new/deep", "a.txt"])
def test_files_in_a_nested_repository_are_committed_as_files(repo, base, work, place):
    (work / ".git").unlink()
    (work / "a.txt").unlink()
    make_repository(work / place, {"x.py": "x"})
    make_repository(work / place / "inner", {"y.py": "y"})
    new = repo.commit_all(work, base, "Work")
    added = {os.path.normpath(f"{place}/{name}") for name in ("x.py", "inner/y.py")}
    assert set(repo.files(new)) == {".gitignore", "src/b.txt", *added}


def test_a_link_in_place_of_a_folder_is_not_followed(repo, base, work):
    shutil.rmtree(work / "src")
    (work / "src").symlink_to(repo.root / "src")
    os.mkfifo(work / "pipe")
    assert repo.changes(base, repo.commit_all(work, base, "Work")) == [
        Change("src", None, bytes(repo.root / "src")),
        Change("src/b.txt", b"b\n", None),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_files_come_back_as_they_were_committed(repo, base, work, seed):
    chance, parent = random.Random(seed), base
    for _ in range(3):
        for path in work.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        tops = chance.sample(ODD_NAMES, 7)
        paths = ["/".join([top, *chance.sample(ODD_NAMES, chance.randrange(2))]) for top in tops]
        write(work, *paths)
        parent = repo.commit_all(work, parent, "Work")
        assert sorted(repo.files(parent)) == sorted(paths)
        files = {path: chance.randbytes(20) for path in paths}
        new = repo.commit_files(parent, files, "Rewrite")
        assert {change.path: change.after for change in repo.changes(parent, new)} == files
        assert {path: repo.read(new, path) for path in paths} == files


def test_committing_files_keeps_modes_and_makes_no_empty_commit(repo, base, work):
    (work / "a.txt").chmod(0o755)
    parent = repo.commit_all(work, base, "Make it a program")
    new = repo.commit_files(parent, {"a.txt": b"new"}, "Change")
    assert git(repo.root, "ls-tree", new, "a.txt").startswith("100755")
    assert repo.commit_files(new, {"a.txt": b"new"}, "Again") == new
    assert repo.commit_files(new, {}, "Nothing") == new


@pytest.mark.parametrize("path", ["../x", "/x", ".git/config", "", "x/", "a\0", "src", "a.txt/x"])
def test_a_path_that_cannot_be_a_file_is_an_error(repo, base, path):
    with pytest.raises(GitError):
        repo.commit_files(base, {path: b"x"}, "Bad")


def test_commits_are_by_the_user_or_else_by_backline(repo, base):
    def author():
        new = repo.commit_files(base, {"c": b""}, "-m\0 \udcff")
        return git(repo.root, "log", "-1", "--format=%an <%ce>", new)

    assert author() == "Backline <backline@localhost>"
    git(repo.root, "config", "user.name", "Tester")
    git(repo.root, "config", "user.email", "tester@example.com")
    assert author() == "Tester <tester@example.com>"


def test_an_untouched_file_keeps_line_endings_that_predate_their_rule(repo, work):
    commit(repo.root, {"old.bat": b"one\r\n"})
    parent = commit(repo.root, {".gitattributes": "*.bat text eol=crlf\n"})
    repo.checkout(work, parent)
    assert repo.commit_all(work, parent, "Nothing") == parent
    (work / "old.bat").write_bytes(b"two\r\n")
    assert repo.read(repo.commit_all(work, parent, "Edit"), "old.bat") == b"two\n"
