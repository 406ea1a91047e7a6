"""How tasks and bugs look in a terminal."""

from collections.abc import Iterable, Iterator, Mapping
from shlex import join
from textwrap import indent
from typing import TYPE_CHECKING, Any

from rich.text import Text

from pipelines.core.cli.terminal import console

if TYPE_CHECKING:
    from pipelines.core.views import Status

_ORDER = ("brd", "prd", "sdd", "benchmark", "diff", "tests")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_LINES_SHOWN = 200
_FAULTS_SHOWN = 5


def show_task(title: str, task: Mapping[str, Any]) -> None:
    rounds = f"round {task['loop_round']} of {task['rounds_allowed']}"
    about = (task["repo"], task["branch"], rounds)
    _print(Text.assemble((title, "bold"), *(f" · {each}" for each in about if each)))
    _print_documents(task, _ORDER)
    for bug in task["bugs"]:
        _print(Text())
        show_bug(f"{bug['id']} ({bug['state']})", bug)
    _print_section("Revisions", task["revisions"])
    _print_section("Evidence", task["summary"].get("Evidence", ()))
    _print_last_words(task)
    _print(Text())


def show_outcome(status: "Status", task: Mapping[str, Any]) -> None:
    """Print what a person needs when a command ends: the result, or what to decide."""
    task_id, verdict = status.item.id, task["stage"] == "validating" and task["verdict"]
    if status.reason == "plan_review":
        return _print_documents(task, _ORDER[:4])
    if verdict and verdict["passed"] and verdict["commit"] == task["commit"]:
        for heading, lines in task["summary"].items():
            _print_section(heading, lines)
    else:
        faults = dict.fromkeys(each["message"] for each in verdict["faults"]) if verdict else ()
        _print_section("What validation found", list(faults)[:_FAULTS_SHOWN])
        _print_last_words(task)
    commands = [f"backline show {task_id}"]
    if status.state == "done" and not task["merged"]:
        commands += _ways_to_merge(status, task)
    elif task["last_words"]:
        commands.append(f"backline logs {task_id}")
    return _print_section("Next", commands)


def _ways_to_merge(status: "Status", task: Mapping[str, Any]) -> Iterator[str]:
    branch, base = task["branch"], task["base_branch"]
    yield f"backline merge {status.item.id}" if base else f"git merge {branch}"
    if body := status.files.get("pull_request"):
        # With --head, gh does not push, and without a terminal it needs a title.
        flags = ["--head", branch, *(["--base", base] if base else []), "--title", status.title]
        yield f"git push origin {branch} && gh pr create {join([*flags, '--body-file', body])}"


def _print_documents(task: Mapping[str, Any], names: Iterable[str]) -> None:
    latest = {each["name"]: each for each in task["documents"]}
    for document in (latest[name] for name in names if name in latest):
        name, lines = document["name"], document["text"].splitlines()
        is_markdown = name not in ("diff", "tests")
        heading = lines[0].removeprefix("# ") if is_markdown else name.capitalize()
        _print(Text(f"\n{heading}, version {document['version']}", "bold"))
        for line in lines[2 * is_markdown : _LINES_SHOWN]:
            _print(Text(line, _DIFF_COLOURS.get(line[:1], "") if name == "diff" else ""))
        if len(lines) > _LINES_SHOWN:
            _print(Text(f"{len(lines) - _LINES_SHOWN:,} more lines are in its file.", "dim"))


def _print_last_words(task: Mapping[str, Any]) -> None:
    if said := task["last_words"]:
        _print_section(f"Last words of the {said['agent']}", [said["text"]])


def _print_section(heading: str, lines: Iterable[str]) -> None:
    if text := "\n".join(lines):
        _print(Text(f"\n{heading}", "bold"))
        _print(Text(indent(text, "  ")))


def show_bug(title: str, bug: Mapping[str, Any]) -> None:
    _print(Text(title, "bold"))
    if bug["text"] != title:
        _print(Text(bug["text"]))
    for view in bug["views"]:
        _print(Text(f"  The {view['view']} view, {view['cause'] or 'no vote'}: {view['detail']}"))
    facts = {
        "Task": bug["task_id"],
        "Cause": bug["category"] and f"{bug['category']}. {bug['detail']}",
        "Route": bug["route"],
        "Skill": bug["skill_version"] and f"{bug['role']}, version {bug['skill_version']}",
        "Task for the fix": ", ".join(bug["fix_tasks"]),
    }
    for name, fact in facts.items():
        if fact:
            _print(Text(f"  {name}: {fact}"))
    _print(Text())


def _print(text: Text) -> None:
    console().print(text, soft_wrap=True)
