import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from resources.git import GitError
from tests.support.repositories import commit, git, make_repository


def test_a_checkout_is_a_clean_detached_worktree_that_replaces_the_old_one(repo, base, work):
    (work / "left.txt").touch()
    (work / ".git").write_text("broken")
    repo.checkout(work, base)
    assert repo.has_checkout(work)
    assert git(work, "status", "--porcelain", "--branch") == "## HEAD (no branch)"
    assert git(work, "rev-parse", "HEAD") == base
    assert len(git(repo.root, "worktree", "list").splitlines()) == 2


@pytest.mark.parametrize("step", ["worktree add", "worktree move", "read-tree"])
def test_a_checkout_cut_short_is_not_counted_and_is_made_again(repo, base, work, wrap_git, step):
    stop = work.parent / "stop"
    stop.touch()
    wrap_git(f'case "$*" in *"{step}"*) test -e "{stop}" && kill -KILL $$;; esac')
    with pytest.raises(GitError) as raised:
        repo.checkout(work, base)
    assert raised.value.retryable
    assert not repo.has_checkout(work)
    stop.unlink()
    repo.checkout(work, base)
    assert (work / "a.txt").read_text() == "a\n"
    assert list(work.parent.iterdir()) == [work]


def test_a_record_cut_short_does_not_block_other_checkouts(repo, base, tmp_path):
    record = repo.git_dir / "worktrees" / f"backline-{'0' * 16}"
    record.mkdir(parents=True)
    (record / "gitdir").write_text(f"{tmp_path}/gone/.git\n")
    (record / "commondir").touch()
    repo.checkout(tmp_path / "work", base)
    assert repo.has_checkout(tmp_path / "work")


def test_a_deleted_checkout_is_not_counted(repo, work):
    shutil.rmtree(work)
    assert not repo.has_checkout(work)


def test_an_unknown_commit_leaves_the_old_checkout(repo, work):
    with pytest.raises(GitError):
        repo.checkout(work, "1" * 40)
    assert repo.has_checkout(work)


def test_removal_takes_read_only_folders_and_nothing_of_the_users(repo, work, tmp_path):
    git(repo.root, "worktree", "add", "--detach", str(tmp_path / "unplugged"))
    shutil.rmtree(tmp_path / "unplugged")
    (work / "link").symlink_to(repo.root)
    (work / "src").chmod(0)
    mode = repo.root.stat().st_mode
    repo.remove_checkout(work)
    repo.remove_checkout(work)
    assert not work.exists()
    assert [each.name for each in (repo.git_dir / "worktrees").iterdir()] == ["unplugged"]
    assert repo.root.stat().st_mode == mode
    assert not repo.has_uncommitted_work()


@pytest.mark.parametrize("folder", [".", "..", "src", ".git", "../side"])
def test_the_users_own_folders_are_never_replaced(repo, base, folder):
    git(repo.root, "worktree", "add", "--detach", "../side")
    with pytest.raises(GitError, match="your own files"):
        repo.checkout(repo.root / folder, base)
    assert not repo.has_uncommitted_work()


def test_a_sparse_repository_is_checked_out_in_full(repo, base, tmp_path):
    git(repo.root, "sparse-checkout", "set", "--cone", "elsewhere")
    repo.checkout(tmp_path / "work", base)
    assert (tmp_path / "work/src/b.txt").exists()
    assert repo.commit_all(tmp_path / "work", base, "Nothing") == base
    assert not (repo.root / "src").exists()


def test_initialised_submodules_are_filled_from_the_users_copy(repo, tmp_path):
    library = make_repository(tmp_path / "library", {"lib.py": "one"})
    for path in ("used", "unused"):
        git(repo.root, "-c", "protocol.file.allow=always", "submodule", "add", str(library), path)
    head = commit(repo.root, {})
    git(repo.root, "submodule", "deinit", "unused")
    commit(repo.root / "used", {"lib.py": "two"})
    shutil.rmtree(library)
    repo.checkout(tmp_path / "work", head)
    assert (tmp_path / "work/used/lib.py").read_text() == "one"
    assert not any((tmp_path / "work/unused").iterdir())
    assert repo.commit_all(tmp_path / "work", head, "Nothing") == head
    assert git(repo.root / "used", "status", "--porcelain") == ""


def test_parallel_work_does_not_fight_over_locks(repo, base, tmp_path):
    def task(name):
        folder = tmp_path / name / "work"
        repo.checkout(folder, base)
        (folder / "a.txt").write_text(name)
        repo.set_branch(name, repo.commit_all(folder, base, name))
        repo.remove_checkout(folder)
        return repo.read(name, "a.txt").decode()

    names = [f"task-{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(task, names)) == names
