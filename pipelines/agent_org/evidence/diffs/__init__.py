"""Reading a diff for the ways in which it makes the tests ask for less."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from pipelines.agent_org.evidence.diffs import other_tests, python_tests, settings, tampering
from pipelines.agent_org.evidence.diffs.data import same_data
from pipelines.agent_org.evidence.diffs.edits import Edit
from pipelines.agent_org.evidence.findings import Finding
from pipelines.agent_org.evidence.paths import declared_names, is_among, is_test_path

if TYPE_CHECKING:
    from resources.git import Change


def weakenings(
    changes: Sequence["Change"],
    *,
    protected: Collection[str],
    may_change: Collection[str],
    commands: Sequence[str],
) -> list[Finding]:
    edits = [Edit(c.path, c.before, c.after) for c in changes if c.before != c.after]
    found: dict[tuple[str, str], Finding] = {}
    for edit in edits:
        for finding in _judge(edit, edits, protected, may_change, commands):
            found.setdefault((finding.code, finding.subject), finding)
    return list(found.values())


def _judge(
    edit: Edit,
    edits: Sequence[Edit],
    protected: Collection[str],
    may_change: Collection[str],
    commands: Sequence[str],
) -> Iterator[Finding]:
    if is_among(edit.path, protected):
        yield edit.finding("benchmark_changed", "belongs to the Benchmark, and may not change.")
        return
    if edit.before is None and _has_twin(edit, edits):
        return
    if edit.name != "conftest.py" or not is_among(edit.path, may_change):
        yield from tampering.patches(edit)
    if is_among(edit.path, may_change):
        return
    if altered := settings.alteration(edit, commands):
        yield edit.finding("settings_changed", f"{altered} Undo that, or have the plan declare it.")
        return
    names = declared_names(edit.path, may_change)
    if edit.suffix == ".rs" and not is_test_path(edit.path):
        yield from other_tests.inside_rust(edit, edits, names)
    elif is_test_path(edit.path) and not (edit.after is None and _has_twin(edit, edits)):
        yield from _in_test_file(edit, names, _gone_modules(edits))


def _in_test_file(edit: Edit, names: set[str], gone: set[str]) -> Iterator[Finding]:
    if edit.suffix == ".py":
        yield from python_tests.compare(edit, names, gone)
    elif edit.suffix in other_tests.LANGUAGES:
        yield from other_tests.compare(edit, names, gone)
    elif edit.before is not None and not same_data(edit):
        yield edit.altered()


def _has_twin(edit: Edit, edits: Sequence[Edit]) -> bool:
    """Whether this is one half of a test file's move, with its name and content kept."""
    return edit.name != "conftest.py" and any(
        (other.name, other.before, other.after) == (edit.name, edit.after, edit.before)
        and is_test_path(other.path)
        and is_test_path(edit.path)
        and is_test_path(edit.name)
        for other in edits
    )


def _gone_modules(edits: Sequence[Edit]) -> set[str]:
    """The names of deleted source files. Tests have to import what was in them from elsewhere."""
    gone = (PurePosixPath(e.path) for e in edits if e.after is None and not is_test_path(e.path))
    return {path.parent.name if path.stem in ("__init__", "index") else path.stem for path in gone}
