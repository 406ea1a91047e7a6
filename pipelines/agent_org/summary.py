"""The short account of a validated task, for the terminal, its page and a pull request."""

import re
from collections.abc import Iterator, Mapping, Sequence

from pipelines.agent_org.environment.spec import NO_TEST_COMMAND
from pipelines.agent_org.evidence.grading import Evidence
from pipelines.agent_org.records import Task
from resources.git import Change, Repository
from resources.text import printable

_NAMED = 5
_LONGEST_LINE = 500
_GRADES = {
    "strong": "Strong",
    "behaviour_kept": "The goal changes no behaviour, so no test has to go from failing to passing",
    "weak": "Weak: no counted test went from failing to passing for this goal. Check it yourself",
    "failed": "Validation failed",
}


def describe_changes(repo: Repository, task: Task) -> tuple[str, ...]:
    """Return the Coder's account of each of its commits, and then the changed files."""
    bodies = repo.message_bodies(task.base_commit, task.head)[-_NAMED:]
    files = [_file(change) for change in repo.changes(task.base_commit, task.head)]
    accounts = (_one_line("Then: " * bool(number) + body) for number, body in enumerate(bodies))
    return (*accounts, f"Files: {_some(files, 2 * _NAMED) or 'none'}")


def _file(change: Change) -> str:
    state = "new" if change.before is None else "deleted" if change.after is None else None
    return f"`{printable(change.path)}`" + (f" ({state})" if state else "")


def sections(task: Task) -> dict[str, list[str]]:
    """Return the lines of the summary by heading, or nothing for a task with no graded verdict."""
    if not (task.verdict and task.evidence):
        return {}
    return {"What changed": list(task.verdict.changes), "Evidence": evidence_lines(task)}


def evidence_lines(task: Task) -> list[str]:
    if not (task.verdict and task.evidence):
        return []
    notes = list(dict.fromkeys(each.message for each in task.verdict.notes))
    lines = [*_tests(task, task.evidence), *(f"Note: {note}" for note in notes[:_NAMED])]
    if more := len(notes[_NAMED:]):
        lines.append(f"Note: {more:,} more notes are in the test output.")
    lines += _review(task.evidence)
    grade = _GRADES[task.evidence.grade]
    if task.is_weak and task.evidence.failing_to_passing:
        grade = "Weak: those tests leave out the goal or one of its revisions. Check it yourself"
    elif task.evidence.grade == "strong" and any(line.startswith("Note: ") for line in lines):
        grade += ", apart from the notes above"
    return [*map(_one_line, lines), f"Grade: {grade}."]


def _tests(task: Task, evidence: Evidence) -> Iterator[str]:
    yield f"From failing to passing: {_some_tests(evidence.failing_to_passing) or 'none'}"
    if task.request.test is None:
        yield NO_TEST_COMMAND
    elif counts := evidence.repository_tests:
        yield (
            f"The repository's tests: {counts.ran:,} ran, {counts.passed:,} passed, "
            f"{counts.skipped:,} skipped (`{task.request.test}`)"
        )
    if evidence.skipped:
        yield f"Skipped, so not checked: {_some_tests(evidence.skipped)}"


def _review(evidence: Evidence) -> Iterator[str]:
    if (review := evidence.review) is None:
        yield "Review: none was made."
        return
    found = len(review.confirmed)
    outcome = f"{found} confirmed finding{'s' * (found > 1)}" if found else "no confirmed finding"
    yield f"Review: {outcome}. {review.summary}"
    for problem in review.unconfirmed:
        yield f"Note: the Reviewer suspects, and could not show: {problem}"
    if review.untested:
        yield f"Note: the Reviewer finds no test of this: {review.untested}"


def pull_request(task: Task, cost: str) -> str:
    """Return the summary as Markdown."""
    by_backline = f", or `backline merge {task.id}`" if task.request.base_branch else ""
    merging = [f"`git merge {task.branch}`{by_backline}"]
    parts: Mapping[str, Sequence[str]] = {
        **sections(task),
        "Cost": [cost],
        "Merging": [f"Merged into `{task.request.base_branch}`."] if task.merged else merging,
    }
    goal = "\n".join(f"> {line}".rstrip() for line in task.goal.split("\n"))
    blocks = [f"## Goal\n\n{goal}"]
    for heading, lines in parts.items():
        blocks.append("\n".join([f"## {heading}\n", *(f"- {line}" for line in lines)]))
    return _without_html("\n\n".join(blocks)) + "\n"


def _without_html(markdown: str) -> str:
    """Escape `<` outside code spans, so that no text can hide the evidence in a comment."""
    return re.sub(r"(?<![`\\])(`[^`\n]+`)(?!`)|<", lambda match: match[1] or "&lt;", markdown)


def _some(names: Sequence[str], most: int = _NAMED) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def _some_tests(names: Sequence[str]) -> str:
    return _some([f"`{name}`" for name in names])


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"
