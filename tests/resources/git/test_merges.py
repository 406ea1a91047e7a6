import pytest

from resources.git import GitError, Merge
from tests.support.repositories import commit, git

LINES = b"".join(b"line %d\n" % number for number in range(10))


def test_a_merge_fast_forwards_when_it_can(repo, base):
    new = repo.commit_files(base, {"c": b"c"}, "Add")
    assert repo.merge(base, new, "Merge") == repo.merge(new, base, "Merge") == Merge(new, ())


def test_edits_to_one_file_are_joined_away_from_the_users_checkout(repo, base):
    start = repo.commit_files(base, {"a.txt": LINES}, "Lines")
    ours = repo.commit_files(start, {"a.txt": b"top\n" + LINES}, "Top")
    theirs = repo.commit_files(start, {"a.txt": LINES + b"end\n"}, "End")
    merged = repo.merge(ours, theirs, "Merge")
    assert merged.conflicts == ()
    assert repo.read(merged.commit, "a.txt") == b"top\n" + LINES + b"end\n"
    assert git(repo.root, "log", "-1", "--format=%P", merged.commit) == f"{ours} {theirs}"
    assert repo.find("HEAD") == base
    assert not repo.has_uncommitted_work()


def test_conflicts_are_named_and_committed_with_both_sides(repo, base):
    ours = repo.commit_files(base, {"-歌\n": b"1\n", "src/b.txt": b"edit\n"}, "Ours")
    theirs = commit(repo.root, {"-歌\n": b"2\n", "src/b.txt": None, "c": "c"})
    merged = repo.merge(ours, theirs, "Merge")
    assert merged.conflicts == ("-歌\n", "src/b.txt")
    assert repo.read(merged.commit, "-歌\n") == b"<<<<<<< ours\n1\n=======\n2\n>>>>>>> theirs\n"
    assert repo.read(merged.commit, "src/b.txt") == b"edit\n"
    assert repo.read(merged.commit, "c") == b"c"


def test_a_file_that_meets_a_folder_loses_neither(repo, base):
    ours = repo.commit_files(base, {"x": b"file"}, "Ours")
    theirs = repo.commit_files(base, {"x/y": b"inside"}, "Theirs")
    merged = repo.merge(ours, theirs, "Merge")
    assert merged.conflicts
    assert {change.after for change in repo.changes(base, merged.commit)} == {b"file", b"inside"}


def test_a_submodule_in_conflict_stays_as_ours(repo, base):
    sides = []
    for digit in "12":
        git(repo.root, "switch", "--detach", base)
        git(repo.root, "update-index", "--add", "--cacheinfo", f"160000,{digit * 40},module")
        sides.append(commit(repo.root, {}))
    merged = repo.merge(*sides, "Merge")
    assert merged.conflicts == ("module",)
    assert repo.read(merged.commit, "module") == b"1" * 40


def test_unrelated_histories_are_not_merged(repo, base):
    git(repo.root, "switch", "--orphan", "other")
    with pytest.raises(GitError, match="share no history"):
        repo.merge(base, commit(repo.root, {"z": "z"}), "Merge")
