"""Read and commit to a user's git repository without touching their uncommitted work."""

from resources.git.command import BranchMoved, GitError, WouldTouchWork
from resources.git.commits import Merge
from resources.git.objects import Change
from resources.git.repository import Repository

__all__ = ["BranchMoved", "Change", "GitError", "Merge", "Repository", "WouldTouchWork"]
