"""The project's own tools work, on the worktree's code."""

import os
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("how", ["inside", "relative", "linked", "active", "on PATH", "absolute"])
def test_an_editable_install_imports_the_worktree(repo, user, monkeypatch, how, confined):
    folder = repo.venv(".venv" if how in ("inside", "relative") else user / ".local/share/shop")
    command = {"relative": ".venv/bin/where", "absolute": f"{folder}/bin/where"}.get(how, "where")
    (repo.work / "src/shop/__init__.py").write_text("WHERE = 'worktree'")
    with monkeypatch.context() as shell:
        if how == "linked":
            (repo.root / ".venv").symlink_to(folder)
        elif how == "active":
            shell.setenv("VIRTUAL_ENV", str(folder))
        elif how == "on PATH":
            shell.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
        sandbox = repo.sandbox(command, confined=confined)

    assert sandbox.run(command, repo.work, 60).output == "worktree\n"
    assert sorted(path.name for path in repo.work.iterdir()) == [".git", "src", "web"]
    assert not list(repo.work.rglob("__pycache__"))


def test_pytest_runs_from_a_virtual_environment_on_the_path(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    (repo.work / "test_it.py").write_text("def test_歌(tmp_path): (tmp_path / '歌').touch()")
    command = 'pytest -v --junitxml "$BACKLINE_REPORTS/r.xml"'

    ran = repo.sandbox().run(command, repo.work, 120, reports=tmp_path / "reports")

    assert (ran.exit_code, "test_歌 PASSED" in ran.output) == (0, True)
    assert 'tests="1"' in (tmp_path / "reports/r.xml").read_text()


def test_node_modules_and_a_node_under_the_home_work(repo, user, monkeypatch, confined):
    node = repo.program(user / ".nvm/versions/node/v22/bin/node", '#!/bin/sh\ntail -1 "$1"\n')
    repo.program("node_modules/.bin/jest", "#!/usr/bin/env node\njest ran\n")
    repo.write("web/node_modules/left/index.js", "left")
    monkeypatch.setenv("PATH", f"{node.parent}:{os.environ['PATH']}")

    ran = repo.run("jest; cat web/node_modules/left/index.js", confined=confined)

    assert ran.output == "jest ran\nleft"


def test_a_named_program_is_followed_through_its_links(repo, user, monkeypatch):
    tool = repo.venv(user / ".local/share/pipx/venvs/tool")
    repo.program(tool / "bin/tool", f"#!{tool}/bin/python\nprint('tool ran')\n")
    (user / ".local/bin").mkdir()
    (user / ".local/bin/tool").symlink_to("../share/pipx/venvs/tool/bin/tool")
    monkeypatch.setenv("PATH", f"{user}/.local/bin:{os.environ['PATH']}")

    assert (
        repo.sandbox("true&&tool", "open 'quote").run("tool", repo.work, 60).output == "tool ran\n"
    )


def test_shims_resolve_to_the_version_that_they_choose(repo, user, monkeypatch):
    pyenv = user / ".pyenv"
    repo.program(pyenv / "shims/python", "#!/bin/sh\necho shim\n")
    repo.program(pyenv / "bin/pyenv", f"#!/bin/sh\necho {pyenv}/versions/3.9\n")
    repo.program(pyenv / "versions/3.9/bin/python", "#!/bin/sh\necho 3.9\n")
    monkeypatch.setenv("PATH", f"{pyenv}/shims:/usr/bin:/bin")

    assert repo.run("python").output == "3.9\n"


def test_a_program_that_npm_installed_comes_with_its_package(repo, user, monkeypatch):
    package = user / ".npm-global/lib/node_modules/yarn"
    repo.write(package / "lib/cli", "works")
    program = repo.program(package / "bin/yarn", f"#!/bin/sh\ncat {package}/lib/cli")
    (programs := user / ".npm-global/bin").mkdir()
    (programs / "yarn").symlink_to(program)
    monkeypatch.setenv("PATH", f"{programs}:/usr/bin:/bin")

    assert repo.run("yarn").output == "works"


def test_hidden_settings_read_as_empty(repo):
    repo.write(repo.venv(".venv") / "pip.conf", "planted")

    assert repo.run("cat .venv/pip.conf").output == ""
