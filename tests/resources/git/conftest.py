import os
import shutil

import pytest

from resources.git import Repository
from tests.support.repositories import make_repository


@pytest.fixture(autouse=True)
def _no_personal_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("GIT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": "a\n", "src/b.txt": "b\n", ".gitignore": "*.log\n"}
    return Repository.open(make_repository(tmp_path / "my 项目", files))


@pytest.fixture
def base(repo):
    return repo.find("main")


@pytest.fixture
def work(repo, base, tmp_path):
    folder = tmp_path / "task" / "work"
    repo.checkout(folder, base)
    return folder


@pytest.fixture
def wrap_git(tmp_path, monkeypatch):
    """`wrap_git(script)` runs a line of shell before each later call of the real git."""

    def wrap(script):
        wrapper = tmp_path / "bin" / "git"
        wrapper.parent.mkdir()
        wrapper.write_text(f'#!/bin/sh\n{script}\nexec "{shutil.which("git")}" "$@"\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)

    return wrap
