"""The changed and moved files of a diff, as the rules see them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pipelines.agent_org.evidence.paths import is_test_path
from pipelines.agent_org.evidence.runs import Finding
from resources.text import printable

_NOT_DATA = re.compile(r"README(\.\w+)?|.*requirements.*\.txt|\.git(ignore|keep)")
_SNAPSHOT_START = re.compile(r"^(?=exports\[|# name: )", re.MULTILINE)


@dataclass(frozen=True)
class FileEdit:
    path: str
    before: bytes | None
    after: bytes | None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    @property
    def old(self) -> str:
        return _text(self.before)

    @property
    def new(self) -> str:
        return _text(self.after)

    def finding(self, code: str, text: str, test: str = "") -> Finding:
        subject = printable(f"{self.path}::{test}" if test else self.path)
        return Finding(code=code, message=f"{subject} {printable(text)}", subject=subject)

    def altered(self, test: str = "", *, deleted: bool = False) -> Finding:
        how = "deleted" if deleted or self.after is None else "changed"
        text = f"was {how}, which the plan does not declare. Restore it; add tests in a new file."
        return self.finding(f"test_{how}", text, test)


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="backslashreplace").replace("\r\n", "\n")


class Moves:
    """The files that a diff moves. Their tests may move with them, or update their imports."""

    def __init__(self, edits: Sequence[FileEdit]) -> None:
        source = [edit for edit in edits if not is_test_path(edit.path)]
        self._gone = {_module(edit.path) for edit in source if edit.after is None}
        self._written = {_module(edit.path) for edit in source if edit.after is not None}
        # A conftest.py acts on the folder that it is in, so it is never merely moved.
        self._tests = {
            (edit.name, edit.before, edit.after)
            for edit in edits
            if is_test_path(edit.name) and edit.name != "conftest.py"
        }

    def only_moved(self, edit: FileEdit) -> bool:
        """Whether this is one half of a test file's move, with its name and content kept."""
        twin = (edit.name, edit.after, edit.before)
        return None in (edit.before, edit.after) and twin in self._tests

    def followed(self, old_import: str, new_import: str) -> bool:
        """Whether an import went from a deleted source file to one that the diff writes."""
        old, new = (re.findall(r"[\w-]+", text) for text in (old_import, new_import))
        return not (self._gone.isdisjoint(old) or self._written.isdisjoint(new))


def _module(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") else file.stem


def same_data(edit: FileEdit) -> bool:
    """True if an edit to the tests' data leaves what they expect unchanged."""
    if _NOT_DATA.fullmatch(edit.name) and edit.path.count("/") <= 1:
        return True
    if edit.after is None:
        return False
    if edit.suffix == ".json":
        try:
            # Compare as JSON text, since to Python `true` equals `1`.
            return json.dumps(json.loads(edit.old)) == json.dumps(json.loads(edit.new))
        except (ValueError, RecursionError):
            return False
    if edit.suffix in (".snap", ".ambr"):
        old, new = _snapshots(edit.old), _snapshots(edit.new)
        return all(new.get(name) == entries for name, entries in old.items())
    return False


def _snapshots(text: str) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for entry in _SNAPSHOT_START.split(text):
        name = re.split(r"\] = |\n", entry, maxsplit=1)[0]
        named.setdefault(name, []).append(entry.strip())
    return named
