"""Small real git repositories for tests."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

Files = Mapping[str, str | bytes | None]


def git(repo: Path, *args: str) -> str:
    """Run git as a user would, whatever the developer's own settings are."""
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    result = subprocess.run(
        ["git", "-c", "user.name=Tester", "-c", "user.email=tester@example.com", *args],
        cwd=repo,
        env={**environment, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
        capture_output=True,
    )
    assert result.returncode == 0, os.fsdecode(result.stderr + result.stdout)
    return os.fsdecode(result.stdout).strip()


def commit(repo: Path, files: Files, message: str = "Change files") -> str:
    """Write the files (None deletes one), commit them and nothing else, and return the id."""
    for name, content in files.items():
        path = repo / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    git(repo, "update-index", "--add", "--remove", "--replace", "--", *files)
    git(repo, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(repo, "rev-parse", "HEAD")


def make_repository(folder: Path, files: Files) -> Path:
    """A repository on the branch main, with these files in its first commit."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    commit(folder, files, "First commit")
    return folder
