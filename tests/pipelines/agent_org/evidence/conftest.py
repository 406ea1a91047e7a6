import os
import subprocess
import sys
from pathlib import Path

import pytest

from pipelines.agent_org.evidence.running import run_tests
from resources.sandbox import Project, Sandbox


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(command, files)` writes the files to a worktree, and runs tests there in the sandbox."""
    root, folder = tmp_path / "repo", tmp_path / "worktree"
    root.mkdir()
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in (
        ["init"],
        [*who, "commit", "--allow-empty", "-m", "Start"],
        ["worktree", "add", "--detach", str(folder)],
    ):
        subprocess.run(["git", *step], cwd=root, check=True, capture_output=True)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    sandbox = Sandbox(Project.here(root, root / ".git"))

    def run(command, files=(), seconds=120):
        for name, text in dict(files).items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        # The plugins that Backline itself is tested with would only slow these runs down.
        return run_tests(
            sandbox, f"export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; {command}", folder, seconds
        )

    return run
