"""Build a command's environment variables from scratch, so that no secret is inherited."""

import getpass
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from resources.sandbox.project import Project

_FIXED = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # Otherwise the last output of a test that hangs is lost.
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
}
# They name the user's own folders, where a set-up command must not install.
_OWN_FOLDERS = ("VIRTUAL_ENV", "CONDA_PREFIX", "CARGO_HOME", "GOMODCACHE")


def variables(
    project: Project, home: Path, first: Iterable[Path], imports: Iterable[Path]
) -> dict[str, str]:
    """Return the environment. `first` is prepended to PATH, and `imports` is PYTHONPATH."""
    path = dict.fromkeys([*first, *project.path, home / ".local/bin"])
    found = {**_FIXED, **project.variables, "HOME": str(home), "PATH": _joined(path)}
    with suppress(KeyError, OSError):
        found["USER"] = getpass.getuser()
    if joined := _joined(dict.fromkeys(imports)):
        found["PYTHONPATH"] = joined
    return found


def for_set_up(project: Project) -> Project:
    kept = {name: value for name, value in project.variables.items() if name not in _OWN_FOLDERS}
    return project.model_copy(update={"variables": kept | project.download_variables})


def after_set_up(project: Project, home: Path, environments: Iterable[Path]) -> Project:
    """Drop the user's variables for tools that the set-up installed its own copy of."""
    replaced = {
        "CARGO_HOME": (home / ".cargo").exists(),
        "GOMODCACHE": (home / "go").exists(),
        "VIRTUAL_ENV": any(each.name != "node_modules" for each in environments),
    }
    kept = {name: value for name, value in project.variables.items() if not replaced.get(name)}
    return project.model_copy(update={"variables": kept})


def source_folders(project: Project, folder: Path) -> Iterator[Path]:
    """Yield the worktree folders that must shadow an editable install of the repository."""
    for programs in project.path:
        for listing in programs.parent.glob("lib/python*/site-packages/*.pth"):
            for line in listing.read_text(errors="replace").splitlines():
                if Path(line).is_relative_to(project.root):
                    yield folder / Path(line).relative_to(project.root)
    if (folder / "src").is_dir() and not (folder / "src/__init__.py").exists():
        yield folder / "src"
    yield folder


def _joined(paths: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, paths))
