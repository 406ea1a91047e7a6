"""Telling a harmless edit of the tests' data from one that changes what they expect."""

import json
import re

from pipelines.agent_org.evidence.diffs.edits import Edit

_NOT_DATA = re.compile(r"README(\.\w+)?|.*requirements.*\.txt|\.git(ignore|keep)")
_SNAPSHOT_START = re.compile(r"^(?=exports\[|# name: )", re.MULTILINE)


def same_data(edit: Edit) -> bool:
    if _NOT_DATA.fullmatch(edit.name) and edit.path.count("/") <= 1:
        return True
    if edit.after is None:
        return False
    if edit.suffix == ".json":
        try:
            # Written out again, since to Python `true` equals `1`.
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
