"""Run git without prompts, signing, hooks or inherited repository variables."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from resources.errors import WorkError
from resources.system.managed_process import environment_without_secrets
from resources.system.posix import lock_descriptor
from resources.text import printable

TIME_LIMIT_SECONDS = 900
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",  # Before git 2.35, "false" would be run as a command.
    "core.quotePath=false",
    "core.filesRefLockTimeout=2000",
    "credential.helper=",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
)
# Our worktrees hold every file, even if the user's checkout is sparse.
_OWN_FOLDER_SETTINGS = (
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
)
_KEPT_VARIABLES = {
    "GIT_EXEC_PATH",
    *(f"GIT_CONFIG_{name}" for name in ("GLOBAL", "SYSTEM", "NOSYSTEM")),
    *(f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")),
}
_VARIABLES = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}

GitResult = subprocess.CompletedProcess[bytes]


class GitError(WorkError):
    """Git could not do what was asked."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__("git_failed", message, retryable=retryable)


class BranchMoved(GitError):
    """A branch is no longer where it was last seen."""


class WouldTouchWork(GitError):
    """Moving a branch would disturb uncommitted work in the folder where it is checked out."""


@dataclass(frozen=True)
class Git:
    """The git command, as run in one folder."""

    folder: Path
    settings: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    locks: tuple[int, ...] = ()

    def using(self, *settings: str, **variables: str) -> "Git":
        variables = {**self.variables, **variables}
        return replace(self, settings=self.settings + settings, variables=variables)

    def working_in(self, folder: Path, git_dir: Path) -> "Git":
        """Return git for one of our folders, ignoring any `.git` inside it."""
        return replace(self, folder=folder).using(
            *_OWN_FOLDER_SETTINGS, GIT_DIR=str(git_dir), GIT_WORK_TREE=str(folder)
        )

    @contextmanager
    def with_own_index(self) -> Iterator["Git"]:
        """Yield git with a private, empty index."""
        with scratch_folder() as scratch:
            yield self.using(*_OWN_FOLDER_SETTINGS, GIT_INDEX_FILE=str(scratch / "index"))

    @contextmanager
    def locked(self, git_dir: Path) -> Iterator["Git"]:
        """Hold Backline's exclusive lock on this repository.

        Git inherits the lock. If we are killed it finishes its command, and the next try waits.
        """
        try:
            lock = (git_dir / "backline-turn").open("ab")
        except OSError as error:
            raise GitError(f"{git_dir} cannot be written to: {error.strerror}.") from None
        with lock:
            lock_descriptor(lock.fileno(), wait=True)
            yield replace(self, locks=(lock.fileno(),))

    def attempt(self, *arguments: str, stdin: bytes = b"") -> GitResult:
        """Run git, and leave its exit status to the caller."""
        settings = [word for pair in _SETTINGS + self.settings for word in ("-c", pair)]
        try:
            # Not a `ManagedProcess`: a git that is killed with us can leave a checkout half moved.
            process = subprocess.Popen(
                ["git", "--no-pager", *settings, *arguments],
                cwd=self.folder,
                env={**_inherited_environment(), **_VARIABLES, **self.variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=self.locks,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise GitError(f"git cannot be run in {self.place}: {error}.") from None
        with process:
            try:
                output, errors = process.communicate(stdin, timeout=TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGTERM)  # On this signal git removes its locks.
                raise GitError(
                    f"git {arguments[0]} did not end within {TIME_LIMIT_SECONDS} s in "
                    f"{self.place}. Check the repository's filters and its disk.",
                    retryable=True,
                ) from None
        return GitResult(arguments, process.returncode, output, errors)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        result = self.attempt(*arguments, stdin=stdin)
        if result.returncode:
            raise self.failure(result)
        return result.stdout

    def line(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def answer(self, *arguments: str) -> str | None:
        """Run git and return its output, or None for exit status 1 ("no" or "none")."""
        result = self.attempt(*arguments)
        if result.returncode not in (0, 1):
            raise self.failure(result)
        return None if result.returncode else os.fsdecode(result.stdout).removesuffix("\n")

    def records(self, command: str, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(command, "-z", *arguments)).split("\0")[:-1]

    def failure(self, result: GitResult) -> GitError:
        cause = printable(" ".join(result.stderr.decode(errors="replace").split()))[:1000]
        cause = cause or f"status {result.returncode}"
        return GitError(
            f"git {result.args[0]} failed in {self.place}: {cause}",
            retryable=result.returncode < 0 or ".lock': File exists" in cause,
        )

    @property
    def place(self) -> str:
        return printable(str(self.folder))


def as_input(records: Iterable[str]) -> bytes:
    """Encode records as the NUL-separated input of a `-z` command."""
    return b"".join(os.fsencode(record) + b"\0" for record in records)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="backline-git-") as name:
        yield Path(name).resolve()


def _inherited_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in environment_without_secrets().items()
        if not name.startswith("GIT_") or name in _KEPT_VARIABLES
    }
