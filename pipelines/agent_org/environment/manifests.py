"""Finds the changes to a project's manifests that may need packages to be installed."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from pipelines.agent_org.evidence.diffs.edits import FileEdit
from resources.git import Change

_MANIFEST = re.compile(
    r"(^|/)([^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in)"
    r"|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml|package\.json"
    r"|pnpm-workspace\.yaml|Cargo\.toml|go\.mod|Gemfile|composer\.json|pom\.xml"
    r"|build\.gradle(\.kts)?)$"
)
_LOCK_FILE = re.compile(r".*\.lock|(package-lock|npm-shrinkwrap)\.json|pnpm-lock\.yaml|go\.sum")
# The keys of a JSON or TOML manifest that say what is installed, and from where.
_DEPENDENCY_KEY = re.compile(
    r"(?i).*dependenc.*|requires?(-dev)?|overrides|resolutions|sources?|index|patch|workspaces"
)


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.fullmatch(PurePosixPath(path).name))


def changed_manifests(changes: Sequence[Change]) -> list[FileEdit]:
    """Return the manifests and lock files that were added or edited, the manifests first."""
    edits = [FileEdit(c.path, c.before, c.after) for c in changes if c.after is not None]
    found = [edit for edit in edits if _MANIFEST.search(edit.path)]
    return found + [edit for edit in edits if is_lock_file(edit.path)]


def changes_dependencies(edit: FileEdit) -> bool:
    """False for an edit to a version, a description or a tool's settings, or a new lock file."""
    if is_lock_file(edit.path):
        return edit.before is not None
    return _dependencies(edit.suffix, edit.old) != _dependencies(edit.suffix, edit.new)


def describe(edit: FileEdit) -> str:
    sides = (edit.old.splitlines(), edit.new.splitlines())
    return "\n".join(difflib.unified_diff(*sides, edit.path, edit.path, n=1, lineterm=""))


def _dependencies(suffix: str, text: str) -> object:
    try:
        if text and suffix in (".json", ".toml"):
            return dict(_tables(json.loads(text) if suffix == ".json" else tomllib.loads(text)))
    except ValueError:
        return text
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return dict.fromkeys(filter(None, lines))


def _tables(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    for key, inner in value.items() if isinstance(value, dict) else ():
        if not _DEPENDENCY_KEY.fullmatch(key) or path.startswith("/tool/coverage"):
            yield from _tables(inner, f"{path}/{key}")
        elif inner:
            yield f"{path}/{key}", inner
