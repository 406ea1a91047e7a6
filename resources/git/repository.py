"""Backline's interface to a git repository. Commits may be given by any name that git knows."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from resources.errors import Refused
from resources.git import branches, commits, objects
from resources.git.command import Git, GitError
from resources.git.commits import Merge
from resources.git.objects import Change
from resources.text import printable, storable
from resources.translation import N_, _

_CAUSES = {
    "dubious ownership": N_(
        "{folder} belongs to another user, so git does not trust it. If you do, add it with "
        "`git config --global --add safe.directory FOLDER`."
    ),
    "not a git repository": N_(
        "{folder} is not a git repository. Run `git init` there and make a commit."
    ),
    "must be run in a work tree": N_(
        "{folder} is a bare repository or a .git folder. Give the folder of a clone that has files."
    ),
}


@dataclass(frozen=True)
class Repository:
    """A repository. `root` is the user's checkout; `git_dir` is shared by all its worktrees."""

    root: Path
    git_dir: Path

    @classmethod
    def open(cls, path: Path) -> "Repository":
        """Open the repository that contains `path`, or raise `Refused`."""
        if shutil.which("git") is None:
            raise Refused("git is not installed. Install git 2.34 or later.")
        git = Git(path)
        try:
            if not path.is_dir():
                raise Refused(_("{folder}: there is no such folder.", folder=git.place))
            root = Path(git.line("rev-parse", "--show-toplevel"))
            git_dir = (root / Git(root).line("rev-parse", "--git-common-dir")).resolve()
            if not (objects.find(git, "HEAD") or git.line("rev-list", "-n1", "--all")):
                raise Refused(_("{folder} has no commits. Make a first commit.", folder=git.place))
        except (GitError, OSError) as error:
            causes = (
                _(why, folder=git.place) for sign, why in _CAUSES.items() if sign in str(error)
            )
            raise Refused(next(causes, str(error))) from None
        return cls(root, git_dir)

    def find(self, ref: str) -> str | None:
        """The full id of the commit with this name."""
        return objects.find(self._git, ref)

    def current_branch(self) -> str | None:
        ref = self._git.answer("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def has_uncommitted_work(self) -> bool:
        """Whether anything is changed, staged, or new and not ignored."""
        return bool(self._git.records("status", "--untracked-files=normal"))

    def untracked(self, *, ignored: bool) -> list[str]:
        """The checkout's ignored or other untracked entries. A whole folder ends with a slash."""
        flags = ("--others", "--exclude-standard", "--directory", *["--ignored"] * ignored)
        return self._git.records("ls-files", *flags)

    def contains_text(self, commit: str, text: str) -> bool:
        """Whether a file in the commit has this line of text, which stays off the command line."""
        search = ("grep", "--quiet", "--fixed-strings", "-f", "-", self._id(commit), "--")
        return not self._git.attempt(*search, stdin=text.encode(errors="replace")).returncode

    def is_ancestor(self, a: str, b: str) -> bool:
        """Whether `b` is `a` or follows from it."""
        return objects.is_ancestor(self._git, self._id(a), self._id(b))

    def merge_base(self, a: str, b: str) -> str | None:
        return self._git.answer("merge-base", self._id(a), self._id(b))

    def branches_with(self, commit: str) -> list[str]:
        """The local branches that hold it, the most recently changed first."""
        which = (f"--contains={self._id(commit)}", "--sort=-committerdate", "refs/heads")
        return self._git.line("for-each-ref", "--format=%(refname:lstrip=2)", *which).splitlines()

    def files(self, commit: str) -> list[str]:
        return list(objects.entries(self._git, self._id(commit)))

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content, a link's target or a submodule's commit; None for anything else."""
        return objects.read(self._git, self._id(commit), path)

    def diff(self, old: str, new: str, context: int = 3) -> str:
        git = self._git.using(f"core.bigFileThreshold={objects.LARGE_BYTES}")
        flags = (f"-U{context}", "-M", "--no-ext-diff", "--no-textconv")
        patch = git.run("diff-tree", *flags, self._id(old), self._id(new), "--")
        return patch.decode(errors="replace").replace("\0", "\ufffd")

    def log(self, old: str, new: str) -> list[str]:
        """The short id and subject of each commit that `new` adds, newest first."""
        added = f"{self._id(old)}..{self._id(new)}"
        lines = self._git.run("rev-list", "--no-commit-header", "--format=%h %s", added, "--")
        return [printable(line) for line in lines.decode(errors="replace").split("\n") if line]

    def message_bodies(self, old: str, new: str) -> list[str]:
        """The message, less its subject, of each added commit that has more, oldest first."""
        added = f"{self._id(old)}..{self._id(new)}"
        flags = ("--no-commit-header", "--no-merges", "--reverse", "--format=%b%x00")
        bodies = self._git.run("rev-list", *flags, added, "--").decode(errors="replace")
        return [storable(body).strip() for body in bodies.split("\0") if body.strip()]

    def changes(self, old: str, new: str) -> list[Change]:
        """Every path that differs. A rename is a deletion and an addition."""
        return objects.changes(self._git, self._id(old), self._id(new))

    def checkout(self, folder: Path, commit: str) -> None:
        """Make a fresh detached worktree in place of whatever `folder` held."""
        branches.make_checkout(self._git, self.git_dir, _canonical(folder), self._id(commit))

    def has_checkout(self, folder: Path) -> bool:
        """Whether `folder` holds a complete checkout."""
        return branches.has_checkout(self.git_dir, _canonical(folder))

    def remove_checkout(self, folder: Path) -> None:
        branches.remove_checkout(self._git, self.git_dir, _canonical(folder))

    def commit_all(self, folder: Path, parent: str, message: str) -> str:
        """Commit the folder, less ignored files and caches. Return `parent` if nothing changed."""
        if not folder.is_dir():
            raise GitError(f"The checkout in {printable(str(folder))} is gone.")
        git = self._git.working_in(folder.resolve(), self.git_dir)
        return commits.commit_folder(git, self._id(parent), message)

    def commit_files(self, parent: str, files: Mapping[str, bytes], message: str) -> str:
        """Commit these contents without a checkout. Return `parent` if nothing changed."""
        return commits.commit_files(self._git, self._id(parent), files, message)

    def merge(self, ours: str, theirs: str, message: str) -> Merge:
        """Merge two commits, moving no branch."""
        return commits.merge(self._git, self.git_dir, self._id(ours), self._id(theirs), message)

    def revert(self, old: str, new: str, onto: str, message: str) -> Merge:
        """Make one commit on `onto` that reverts `old..new`. No branch moves."""
        old, new, onto = map(self._id, (old, new, onto))
        return commits.revert(self._git, self.git_dir, old, new, onto, message)

    def set_branch(self, name: str, commit: str) -> None:
        """Create or move a branch of ours. While the user has it checked out, it only advances."""
        branches.set_branch(self._git, self.git_dir, name, self._id(commit))

    def advance(self, branch: str, old: str, new: str) -> None:
        """Fast-forward a branch that is still at `old`, and the user's checkout of it."""
        branches.advance(self._git, self.git_dir, branch, self._id(old), self._id(new))

    @property
    def _git(self) -> Git:
        return Git(self.root)

    def _id(self, ref: str) -> str:
        return objects.resolve(self._git, ref)


def _canonical(folder: Path) -> Path:
    """Return the canonical path, without following a symlink in the last component."""
    return folder.resolve() if folder.name in ("", "..") else folder.parent.resolve() / folder.name
