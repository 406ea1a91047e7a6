"""Errors from git operations."""

from resources.errors import WorkError


class GitError(WorkError):
    """Git could not do what was asked."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__("git_failed", message, retryable=retryable)


class BranchMoved(GitError):
    """A branch is no longer where it was last seen."""


class WouldTouchWork(GitError):
    """Moving a branch would disturb uncommitted work in the folder where it is checked out."""
