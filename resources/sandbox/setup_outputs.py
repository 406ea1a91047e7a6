"""What a set-up command leaves behind for the commands after it."""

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
    """Makes the place where `pip install` writes, if the project has a Python."""
    script = files(__package__).joinpath("python_layer.py").read_text()
    return f'if command -v python3; then python3 -I -c {quote(script)} "$HOME/{LAYER}"; fi'


def created(folder: Path) -> dict[Path, Path]:
    """The set-up's entries in its checkout, and where each lies."""
    return {
        entry: (folder / entry).resolve()
        for entry in untracked(folder)
        if entry != HOME and entry.name not in _CACHES and _stays_in(folder / entry, folder)
    }


def created_at_home(folder: Path, below: Path = Path()) -> Iterator[Path]:
    """Its entries in HOME. Folders that all tools share are entered, and so stay writable."""
    for path in (folder / HOME / below).glob("*"):
        entry = below / path.name
        if str(entry) in _HOME_CACHES or not _stays_in(path, folder):
            continue
        if str(entry) in _SHARED_BY_TOOLS:
            yield from created_at_home(folder, entry)
        else:
            yield entry


def installed_packages(folder: Path) -> Path | None:
    """Where in HOME `pip install` put packages, if it did."""
    for package in (folder / HOME / LAYER).glob("lib/*/site-packages/*.dist-info"):
        return package.parent.relative_to(folder / HOME)
    return None


def _stays_in(path: Path, folder: Path) -> bool:
    """A mount follows links on the host, where one could lead to anything."""
    return path.exists() and path.resolve().is_relative_to(folder)
