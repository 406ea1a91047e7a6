"""The short account of a validated task, for the terminal, its page and a pull request."""

import re
from collections.abc import Iterator, Mapping, Sequence

from pipelines.agent_org.environment.spec import NO_TEST_COMMAND
from pipelines.agent_org.evidence.grading import Evidence
from pipelines.agent_org.records import Task
from resources.git import Change, Repository
from resources.text import printable
from resources.translation import N_, _, ngettext

_NAMED = 5
_LONGEST_LINE = 500
_GRADES = {
    "strong": N_("Strong"),
    "behaviour_kept": N_(
        "The goal changes no behaviour, so no test has to go from failing to passing"
    ),
    "failed": N_("Validation failed"),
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
    return {_("What changed"): list(task.verdict.changes), _("Evidence"): evidence_lines(task)}


def why_weak(evidence: Evidence) -> str:
    if evidence.failing_to_passing:
        return _("the tests that now pass leave out the goal or one of its revisions")
    return _("no counted test went from failing to passing for this goal")


def evidence_lines(task: Task) -> list[str]:
    if not (task.verdict and (evidence := task.evidence)):
        return []
    notes = list(dict.fromkeys(each.message for each in task.verdict.notes))
    if more := len(notes[_NAMED:]):
        notes[_NAMED:] = [_("{n:,} more notes are in the test output.", n=more)]
    doubts = list(_doubts(evidence))
    lines = [*_tests(task, evidence), *map(_note, notes), _review(evidence), *map(_note, doubts)]
    if task.is_weak:
        grade = _("Weak: {why}. Check it yourself", why=why_weak(evidence))
    elif evidence.grade == "strong" and (notes or doubts):
        grade = _("Strong, apart from the notes above")
    else:
        grade = _(_GRADES[evidence.grade])
    return [*map(_one_line, lines), _("Grade: {grade}.", grade=grade)]


def _note(text: str) -> str:
    return _("Note: {text}", text=text)


def _tests(task: Task, evidence: Evidence) -> Iterator[str]:
    fixed = _some_tests(evidence.failing_to_passing) or _("none")
    yield _("From failing to passing: {tests}", tests=fixed)
    if task.request.test is None:
        yield _(NO_TEST_COMMAND)
    elif counts := evidence.repository_tests:
        yield _(
            "The repository's tests: {ran:,} ran, {passed:,} passed, "
            "{skipped:,} skipped (`{command}`)",
            ran=counts.ran,
            passed=counts.passed,
            skipped=counts.skipped,
            command=task.request.test,
        )
    if evidence.skipped:
        yield _("Skipped, so not checked: {tests}", tests=_some_tests(evidence.skipped))


def _review(evidence: Evidence) -> str:
    if (review := evidence.review) is None:
        return _("Review: none was made.")
    if not (found := len(review.confirmed)):
        return _("Review: no confirmed finding. {summary}", summary=review.summary)
    return ngettext(
        "Review: {n} confirmed finding. {summary}",
        "Review: {n} confirmed findings. {summary}",
        found,
        summary=review.summary,
    )


def _doubts(evidence: Evidence) -> Iterator[str]:
    if review := evidence.review:
        for problem in review.unconfirmed:
            yield _("the Reviewer suspects, and could not show: {problem}", problem=problem)
        if review.untested:
            yield _("the Reviewer finds no test of this: {goal}", goal=review.untested)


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
