"""Files that a diff moves, which their tests are allowed to follow."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from pipelines.agent_org.evidence.diffs.edits import Edit
from pipelines.agent_org.evidence.paths import is_test_path


class Moves:
    def __init__(self, edits: Sequence[Edit]) -> None:
        source = [edit for edit in edits if not is_test_path(edit.path)]
        self._gone = {_module(edit.path) for edit in source if edit.after is None}
        self._written = {_module(edit.path) for edit in source if edit.after is not None}
        # A conftest.py acts on the folder that it is in, so it is never merely moved.
        self._tests = {
            (edit.name, edit.before, edit.after)
            for edit in edits
            if is_test_path(edit.name) and edit.name != "conftest.py"
        }

    def only_moved(self, edit: Edit) -> bool:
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
