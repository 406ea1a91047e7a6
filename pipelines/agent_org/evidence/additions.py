"""Finds what a change must not add: unplanned large or binary files, and the user's secrets."""

from collections.abc import Collection, Iterator, Sequence

from pipelines.agent_org.environment.manifests import is_lock_file
from pipelines.agent_org.evidence.diffs.edits import FileEdit
from pipelines.agent_org.evidence.runs import Finding
from resources.git import Change
from resources.sandbox import PrivateInputs

_LARGE_BYTES = 2**20


def unplanned_files(changes: Sequence[Change], planned: Collection[str]) -> Iterator[Finding]:
    """Yield each new large or binary file that the plan does not name."""
    for change in changes:
        is_new = _is_large_or_binary(change.after) and not _is_large_or_binary(change.before)
        is_text_lock_file = is_lock_file(change.path) and not _is_binary(change.after or b"")
        if is_new and not (change.path in planned or is_text_lock_file):
            text = "is binary or over 1 MB, and the plan does not name it. Remove it."
            yield _edit(change).finding("unplanned_file", text)


def leaked_inputs(changes: Sequence[Change], inputs: PrivateInputs) -> Iterator[Finding]:
    """Yield each file that holds a secret value, or is a copy of an included file."""
    included = {to.read_bytes(): str(at) for at, to in inputs.files.items() if to.is_file()}
    for edit in map(_edit, changes):
        leaked = [name for value, name in inputs.secrets.items() if value in edit.new]
        if edit.after and edit.after in included:
            leaked = [included[edit.after]]
        if leaked:
            text = f"holds the content of {', '.join(leaked)}, which must never be committed."
            yield edit.finding("private_input", f"{text} Remove it.")


def _edit(change: Change) -> FileEdit:
    return FileEdit(change.path, change.before, change.after)


def _is_large_or_binary(content: bytes | None) -> bool:
    return content is not None and (len(content) > _LARGE_BYTES or _is_binary(content))


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]
