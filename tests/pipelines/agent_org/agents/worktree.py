"""An empty worktree and its sandbox, for the tool loop's tests."""

import subprocess

from resources.sandbox import Project, Sandbox


def sandbox_for(folder):
    """Make `folder` a worktree of a new repository beside it."""
    checkout = folder.with_name("checkout")
    checkout.mkdir()
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (
        ["init", "-q"],
        ["commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Start"],
        ["worktree", "add", "-q", "--detach", folder],
    ):
        subprocess.run([*git, *arguments], cwd=checkout, check=True)
    return Sandbox(Project.here(checkout, checkout / ".git"), confined=True)
