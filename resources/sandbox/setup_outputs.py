"""Find the files that a set-up command created, for use by later commands."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from shlex import quote

from resources.sandbox.git_mounts import untracked

HOME = Path(".backline-home")  # In the set-up's folder, so that they are removed together.
LAYER = Path(".backline-python")  # In that HOME.
# Tools fail on a cache that they cannot write, and do well without one.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_HOME_CACHES = (".npm", ".cache/pip", ".cache/uv", ".cache/go-build")
_SHARED_BY_TOOLS = (".cache", ".config", ".local", ".local/share", ".local/state")


def layer_command() -> str:
    """Return the command that creates the virtual environment that `pip install` writes to."""
    script = files(__package__).joinpath("python_layer.py").read_text()
    return f'if command -v python3; then python3 -I -c {quote(script)} "$HOME/{LAYER}"; fi'


def created(folder: Path) -> dict[Path, Path]:
    """Map each entry that the set-up created in its checkout to its resolved path."""
    return {
        entry: (folder / entry).resolve()
        for entry in untracked(folder)
        if entry != HOME and entry.name not in _CACHES and _stays_in(folder / entry, folder)
    }


def created_at_home(folder: Path, below: Path = Path()) -> Iterator[Path]:
    """Yield the entries that the set-up created in HOME.

    Folders that all tools share are listed by child, so that they stay writable.
    """
    for path in (folder / HOME / below).glob("*"):
        entry = below / path.name
        if str(entry) in _HOME_CACHES or not _stays_in(path, folder):
            continue
        if str(entry) in _SHARED_BY_TOOLS:
            yield from created_at_home(folder, entry)
        else:
            yield entry


def installed_packages(folder: Path) -> Path | None:
    """Return the folder in HOME where `pip install` put packages, if any."""
    for package in (folder / HOME / LAYER).glob("lib/*/site-packages/*.dist-info"):
        return package.parent.relative_to(folder / HOME)
    return None


def _stays_in(path: Path, folder: Path) -> bool:
    """Whether `path` resolves inside `folder`. A mount would follow a link to anywhere."""
    return path.exists() and path.resolve().is_relative_to(folder)
