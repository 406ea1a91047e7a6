"""Detects a repository's test command, and a command that would install what its tests need."""

import json
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath

from pipelines.agent_org.evidence.paths import is_test_file, is_test_path
from resources.git import Repository
from resources.sandbox import Project

_SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
_FILES_SAMPLED = 10


class Detector:
    """Looks at the files of one commit. It runs nothing."""

    def __init__(self, repo: Repository, commit: str) -> None:
        self._repo = repo
        self._commit = commit
        self._files = set(repo.files(commit))

    @cached_property
    def test_files(self) -> list[str]:
        return sorted(filter(is_test_file, self._files))

    def test_command(self, project: Project) -> str | None:
        """Return the command for the language with the most test files, or else make's."""

        def test_count(candidate: tuple[str, tuple[str, ...]]) -> int:
            return sum(path.endswith(candidate[1]) and is_test_path(path) for path in self._files)

        if candidates := list(self._candidates(project)):
            return max(candidates, key=test_count)[0]
        target = re.search(r"(?m)^(tests?|check) *:(?!=)", self._text(*_MAKEFILES))
        return f"make {target[1]}" if target else None

    def set_up_command(self, test: str) -> str | None:
        """Suggest how to install what `test` needs. It is only ever shown."""
        if "package.json" in self._files and re.search(r"npm|npx|yarn|jest|vitest|node", test):
            return f"{self._node_manager} install"
        if "cargo" in test:
            return "cargo fetch"
        if test.startswith("go "):
            return "go mod download"
        if not any(path.endswith(".py") for path in self.test_files):
            return None
        if "uv.lock" in self._files:
            return "uv sync"
        if "[tool.poetry" in self._text("pyproject.toml"):
            return "poetry install"
        lists = sorted(
            path for path in self._files if re.fullmatch(r"[\w-]*requirements.*txt", path)
        )
        wanted = ["-e ."] * bool(self._files & {"pyproject.toml", "setup.py"})
        wanted += [f"-r {path}" for path in lists] + ["pytest"] * ("pytest" in test)
        return f"pip install {' '.join(wanted)}" if wanted else None

    def _candidates(self, project: Project) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield each language's command, with the endings of its files."""
        script = self._package("scripts", "test")
        if self._package("scripts", "tests-only"):  # Then `test` also audits, with the network.
            yield f"{self._node_manager} run tests-only", _SCRIPTS
        elif script and "no test specified" not in script:
            yield f"{self._node_manager} test", _SCRIPTS
        if "Cargo.toml" in self._files:
            workspace = " --workspace" * ("[workspace]" in self._text("Cargo.toml"))
            yield f"cargo test{workspace} --no-fail-fast", (".rs",)
        if "go.mod" in self._files:
            yield "go test ./...", (".go",)
        if tests := [path for path in self.test_files if path.endswith(".py")]:
            yield self._python_command(tests, project), (".py",)

    def _python_command(self, tests: list[str], project: Project) -> str:
        if "manage.py" in self._files and not self._uses_pytest:
            return "python3 manage.py test"
        path = ":".join(map(str, project.path))
        pytest, python = (shutil.which(name, path=path) for name in ("pytest", "python3"))
        sample = [self._text(test) for test in tests[:_FILES_SAMPLED]]
        needs_pytest = re.compile(r"^(import pytest|from pytest|(async )?def test)", re.MULTILINE)
        is_unittest = all("unittest" in text and not needs_pytest.search(text) for text in sample)
        if is_unittest and not self._uses_pytest and (found := self._unittest_command(tests)):
            return found
        # As a module it also imports from the root, but only its own Python has that module.
        is_apart = pytest and python and Path(pytest).parent != Path(python).parent
        return "pytest" if is_apart and not project.environments else "python3 -m pytest"

    def _unittest_command(self, tests: list[str]) -> str | None:
        """Return a command that finds all these files. Discovery enters only packages."""
        paths = [PurePosixPath(test) for test in tests]
        if not all(path.name.startswith("test") for path in paths):
            return None
        folders = {folder for path in paths for folder in path.parents[:-1]}
        if all(f"{folder}/__init__.py" in self._files for folder in folders):
            return "python3 -m unittest"
        only = {str(path.parent) for path in paths}
        return (
            f"python3 -m unittest discover -s {min(only)}"
            if only in ({"tests"}, {"test"})
            else None
        )

    @cached_property
    def _uses_pytest(self) -> bool:
        has_file = any(path.endswith(("conftest.py", "pytest.ini")) for path in self._files)
        return has_file or "pytest" in self._text(*_PYTEST_SETTINGS, "requirements.txt")

    @property
    def _node_manager(self) -> str:
        named = self._package("packageManager").partition("@")[0]
        locked = (name for lock, name in _LOCK_FILES.items() if lock in self._files)
        return named if named in _LOCK_FILES.values() else next(locked, "npm")

    def _package(self, *keys: str) -> str:
        """Return a text from package.json, or "" if it has none there."""
        try:
            value = json.loads(self._text("package.json"))
            for key in keys:
                value = value[key]
        except (ValueError, KeyError, TypeError):
            return ""
        return value if isinstance(value, str) else ""

    def _text(self, *paths: str) -> str:
        found = (
            self._repo.read(self._commit, path) or b"" for path in paths if path in self._files
        )
        return b"\n".join(found).decode("utf-8-sig", errors="replace")
