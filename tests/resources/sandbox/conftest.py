import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from resources.sandbox import Project, Sandbox


class Repo:
    """A user's repository with a src layout, and worktrees of it in Backline's home."""

    def __init__(self, tmp_path):
        self.root = tmp_path / "my project"
        self._worktrees = tmp_path / "home" / "tasks"
        self.write("src/shop/__init__.py", "WHERE = 'base'\n")
        self.write("web/index.js", "")
        self.git("init", "-q")
        self.git("add", ".")
        self.git("commit", "-qm", "Open the shop")
        self.work = self.worktree("work")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name, text):
        path = self.write(name, text)
        path.chmod(0o755)
        return path

    def git(self, *arguments, cwd=None):
        line = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.check_output(line, cwd=cwd or self.root, text=True)

    def worktree(self, name):
        self.git("worktree", "add", "-q", "--detach", self._worktrees / name)
        return self._worktrees / name

    def venv(self, name):
        """With the repository installed as editable, and a program `where` that imports it."""
        folder = self.root / name
        venv.create(folder, symlinks=True)
        packages = next(folder.glob("lib/*/site-packages"))
        (packages / "shop.pth").write_text(f"{self.root / 'src'}\n")
        start = f'#!/bin/sh\nexec "{folder}/bin/python" -c'
        self.program(folder / "bin/where", f"{start} 'import shop; print(shop.WHERE)'\n")
        return folder

    def wheel(self, version):
        """Of a package `extra`, with a program of that name that prints the version."""
        path, about = self.root / f"extra-{version}-py3-none-any.whl", f"extra-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            for name, text in {
                "extra.py": f"def main(): print('extra {version}')\n",
                f"{about}/METADATA": f"Metadata-Version: 2.1\nName: extra\nVersion: {version}\n",
                f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                f"{about}/entry_points.txt": "[console_scripts]\nextra = extra:main\n",
                f"{about}/RECORD": "",
            }.items():
                wheel.writestr(name, text)
        self.git("add", path)
        self.git("commit", "-qm", "Add a wheel")
        return path.name

    def sandbox(self, *commands, **options):
        """Through JSON, as a task stores it."""
        stored = Project.here(self.root, self.root / ".git", commands).model_dump_json()
        return Sandbox(Project.model_validate_json(stored), **options)

    def run(self, command, **options):
        return self.sandbox(**options).run(command, self.work, 120)


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The user's home, in a shell with a plain PATH."""
    home = tmp_path / "user"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    python = Path(sys.executable).resolve().parent
    monkeypatch.setenv("PATH", f"{python}:/usr/local/bin:/usr/bin:/bin")
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("VIRTUAL_ENV", "CONDA_", "CARGO_", "RUSTUP_", "PIP_", "UV_", "PYENV_")
        ):
            monkeypatch.delenv(name)
    return home


@pytest.fixture
def repo(tmp_path, user):
    return Repo(tmp_path)


@pytest.fixture(params=[True, False], ids=["confined", "unconfined"])
def confined(request):
    return request.param
