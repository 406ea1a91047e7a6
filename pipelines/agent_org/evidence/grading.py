"""The evidence of a validation, and the facts by which code grades it."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from pipelines.agent_org.evidence.diffs.python_syntax import parse
from pipelines.agent_org.evidence.paths import is_test_path, split_id
from pipelines.agent_org.evidence.runs import Counts, Outcome, TestRun
from resources.digest import digest
from resources.frozen import Frozen
from resources.git import Change

GoalKind = Literal["behaviour", "refactoring", "documentation", "tests"]
Grade = Literal["strong", "behaviour_kept", "weak", "failed"]
_DOCUMENT = re.compile(
    r"\.(md|mdx|markdown|rst|adoc)$|(^|/)docs?/.*\.(txt|html|svg|png|jpe?g|gif)$"
    r"|(^|/)(README|CHANGE(LOG|S)|LICEN[CS]E|NOTICE|AUTHORS|CONTRIBUTING)(\.txt)?$",
    re.IGNORECASE,
)


class ReviewResult(Frozen):
    """What the Reviewer said. `unconfirmed` are the findings that Backline could not confirm."""

    goal_kind: GoalKind
    summary: str
    confirmed: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()
    untested: str = ""
    """The goal or revision that no test checks at all, if any."""


class Evidence(Frozen):
    grade: Grade
    failing_to_passing: tuple[str, ...]
    repository_tests: Counts | None
    """None if there is no test command, or its tests cannot be counted."""
    skipped: tuple[str, ...]
    """The skipped tests that their runner names."""
    flaky: tuple[str, ...]
    review: ReviewResult | None
    change_id: str


def change_id(goal: str, changes: Sequence[Change], diff: str) -> str:
    """Identify a change by its goal and changed lines, which a merge of other work leaves alone."""
    lines = [line for line in diff.split("\n") if line.startswith(("+", "-"))]
    return digest(goal, [change.path for change in changes], lines)


def failing_to_passing(before: TestRun, after: TestRun) -> Iterator[str]:
    """Yield the counted tests that failed before and pass now.

    Where the runner names only failures, a file that could not be loaded stands for its tests.
    After a hang, the command does.
    """
    if not (after.counts and after.counts.passed):
        return
    if before.exit_code is None:
        yield f"{before.command} (it did not finish)"
    for test in before.failing:
        if after.tests.get(test) is Outcome.PASSED:
            yield test
        elif test in after.tests:
            continue
        elif inside := [each for each in after.tests if split_id(each)[0] == test]:
            yield from (each for each in inside if after.tests[each] is Outcome.PASSED)
        elif before.tests[test] is Outcome.UNLOADED or not after.names_every_test:
            yield test


def changes_only_documentation(changes: Sequence[Change]) -> bool:
    """True if only documents, tests, and Python's comments and docstrings differ."""

    def is_same_python(change: Change) -> bool:
        before, after = parse(change.before), parse(change.after)
        return bool(before and after and ast.dump(before) == ast.dump(after))

    return all(
        _DOCUMENT.search(change.path)
        or is_test_path(change.path)
        or (change.path.endswith(".py") and is_same_python(change))
        for change in changes
    )
