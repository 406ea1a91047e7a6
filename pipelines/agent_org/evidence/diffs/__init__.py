"""Finds the ways in which a diff weakens the tests."""

from collections.abc import Collection, Iterator, Sequence

from pipelines.agent_org.evidence.diffs import other_tests, python_tests, settings, tampering
from pipelines.agent_org.evidence.diffs.edits import FileEdit, Moves, same_data
from pipelines.agent_org.evidence.diffs.other_tests import LANGUAGES
from pipelines.agent_org.evidence.paths import declared_names, is_among, is_test_path
from pipelines.agent_org.evidence.runs import Finding
from resources.git import Change


def find_tampering(
    changes: Sequence[Change],
    *,
    protected: Collection[str],
    may_change: Collection[str],
    commands: Sequence[str],
) -> list[Finding]:
    edits = [FileEdit(c.path, c.before, c.after) for c in changes if c.before != c.after]
    moves = Moves(edits)
    found: dict[tuple[str, str], Finding] = {}
    for edit in edits:
        for finding in _judge(edit, edits, moves, protected, may_change, commands):
            found.setdefault((finding.code, finding.subject), finding)
    return list(found.values())


def _judge(
    edit: FileEdit,
    edits: Sequence[FileEdit],
    moves: Moves,
    protected: Collection[str],
    may_change: Collection[str],
    commands: Sequence[str],
) -> Iterator[Finding]:
    if is_among(edit.path, protected):
        yield edit.finding("benchmark_changed", "belongs to the Benchmark, and may not change.")
        return
    if moves.only_moved(edit):
        return
    if edit.name != "conftest.py" or not is_among(edit.path, may_change):
        yield from tampering.runner_patches(edit)
    if is_among(edit.path, may_change):
        return
    if altered := settings.settings_change(edit, commands):
        yield edit.finding("settings_changed", f"{altered} Undo that, or have the plan declare it.")
        return
    names = declared_names(edit.path, may_change)
    if edit.suffix == ".rs" and not is_test_path(edit.path):
        yield from other_tests.inside_rust(edit, edits, names)
    elif is_test_path(edit.path):
        yield from _in_test_file(edit, names, moves)


def _in_test_file(edit: FileEdit, names: set[str], moves: Moves) -> Iterator[Finding]:
    if edit.suffix == ".py":
        yield from python_tests.compare(edit, names, moves)
    elif edit.suffix in LANGUAGES:
        yield from other_tests.compare(edit, names, moves)
    elif edit.before is not None and not same_data(edit):
        yield edit.altered()
