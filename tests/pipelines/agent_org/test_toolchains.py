"""A whole task in projects of other toolchains, each with its real tools and its own runner."""

import shutil
import subprocess

import pytest

from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FILES,
    FIX,
    GOAL,
    TESTS,
    coder_reply,
    plans,
    write,
)
from tests.support.repositories import commit, git, make_repository

JS = "export const page = (items, n, size) => items.slice((n - 1) * size, n * size - 1)\n"
JS_TEST = """\
import { test, expect } from 'vitest'
import { page } from './pages.js'
test('%s', () => { expect(page([1, 2], 1, %d)).toEqual([1, 2]) })
"""
VITEST = {
    "files": {
        ".gitignore": "node_modules\n",
        "package.json": '{"type": "module", "scripts": {"test": "vitest run"}, '
        '"devDependencies": {"vitest": "3", "vite": "6"}}',
        "pages.js": JS,
        "pages.test.js": JS_TEST % ("short", 5),
    },
    "test": "npm test",
    "check": ("npm test -- full.test.js", "full.test.js", JS_TEST % ("full", 2)),
    "fix": write("pages.js", JS.replace(" - 1)\n", ")\n")),
}
NPM_INSTALL = "npm install --no-audit --no-fund --no-package-lock"
UV = {
    "files": {
        ".gitignore": ".venv\nuv.lock\n__pycache__\n",
        "pyproject.toml": '[project]\nname = "pages"\nversion = "0"\nrequires-python = ">=3.11"\n'
        '[dependency-groups]\ndev = ["pytest"]\n'
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n',
        "src/pages/__init__.py": FILES["pages.py"],
        "tests/test_pages.py": FILES["test_pages.py"],
    },
    "test": "uv run pytest -q",
    "check": ("uv run pytest -q tests/test_full.py", "tests/test_full.py", ACCEPTANCE),
    "fix": write("src/pages/__init__.py", FIX["content"]),
}
RUST = "pub fn last(size: u32) -> u32 {\n    size - 1\n}\n\n#[test]\nfn runs() {\n    last(1);\n}\n"
CARGO = {
    "files": {
        ".gitignore": "target\nCargo.lock\n",
        "Cargo.toml": '[package]\nname = "pages"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": RUST,
    },
    "test": "cargo test",
    "check": (
        "cargo test --test full",
        "tests/full.rs",
        "#[test]\nfn full() {\n    assert_eq!(pages::last(2), 2);\n}\n",
    ),
    "fix": write("src/lib.rs", RUST.replace("size - 1", "size")),
}
CONFIGURED = VITEST | {"files": VITEST["files"] | {"vitest.config.js": "export default {}\n"}}


@pytest.mark.parametrize(
    ("project", "installed_by", "flags"),
    [
        pytest.param(VITEST, NPM_INSTALL, [], id="vitest"),
        pytest.param(CONFIGURED, NPM_INSTALL, [], id="vitest with a config"),
        pytest.param(CONFIGURED, ":", ["--setup", NPM_INSTALL], id="vitest with a set-up"),
        pytest.param(UV, "uv sync", [], id="uv"),
        pytest.param(UV, "uv sync", ["--test", "uv run --no-sync pytest"], id="uv without a sync"),
        pytest.param(UV, ":", ["--setup", "uv sync"], id="uv with a set-up"),
        pytest.param(CARGO, ":", [], id="cargo"),
    ],
)
def test_a_fix_is_merged_on_strong_evidence(
    backline, agents, tmp_path, project, installed_by, flags
):
    if not shutil.which(program := project["test"].split()[0]):
        pytest.skip(f"needs {program}")
    repo = make_repository(tmp_path / "project", project["files"])
    subprocess.run(installed_by, shell=True, cwd=repo, check=True, capture_output=True)
    command, path, content = project["check"]
    checks = [{"id": "C1", "requirements": ["R1"], "command": command}]
    agents.script("Plan", plans(benchmark=checks, test_files=[{"path": path, "content": content}]))
    agents.script("Handover", coder_reply(project["fix"], tests=command))

    task = ("task", GOAL, "--repo", repo, "--merge", "--test", project["test"], *flags)
    item = backline.json(*task).item

    assert item["merged"], item["message"]
    (fixed,) = item["verdict"]["evidence"]["failing_to_passing"]
    assert "full" in fixed and item["verdict"]["evidence"]["repository_tests"]["passed"] >= 2


def test_tests_may_import_from_a_submodule(task, repo, tmp_path):
    library = make_repository(tmp_path / "library", {"helper.py": "x = 1\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor")
    commit(repo, {"test_pages.py": f"import vendor.helper\n{FILES['test_pages.py']}"})
    assert task(test=TESTS).item["verdict"]["evidence"]["grade"] == "strong"
