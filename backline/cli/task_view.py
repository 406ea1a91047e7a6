"""A task or a bug as a person reads it in a terminal."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

from pipelines.core.cli.terminal import console

_ORDER = ("brd", "prd", "sdd", "benchmark", "diff", "tests")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_LINES_SHOWN = 200


def show_task(title: str, task: Mapping[str, Any]) -> None:
    about = (
        task["repo"],
        task["branch"],
        f"round {task['loop_round']} of {task['rounds_allowed']}",
    )
    _say(Text.assemble((title, "bold"), *(f" · {each}" for each in about if each)))
    latest = {each["name"]: each for each in task["documents"]}
    for document in (latest[name] for name in _ORDER if name in latest):
        name, lines = document["name"], document["text"].splitlines()
        is_markdown = name not in ("diff", "tests")
        heading = lines[0].removeprefix("# ") if is_markdown else name.capitalize()
        _say(Text(f"\n{heading}, version {document['version']}", "bold"))
        for line in lines[2 * is_markdown : _LINES_SHOWN]:
            _say(Text(line, _DIFF_COLOURS.get(line[:1], "") if name == "diff" else ""))
        if len(lines) > _LINES_SHOWN:
            _say(Text(f"{len(lines) - _LINES_SHOWN:,} more lines are in its file.", "dim"))
    for bug in task["bugs"]:
        _say(Text())
        show_bug(f"{bug['id']} ({bug['state']})", bug)
    if not task["bugs"]:
        _say(Text())


def show_bug(title: str, bug: Mapping[str, Any]) -> None:
    _say(Text(title, "bold"))
    if bug["text"] != title:
        _say(Text(bug["text"]))
    for view in bug["views"]:
        _say(Text(f"  The {view['view']} view, {view['cause'] or 'no vote'}: {view['detail']}"))
    facts = {
        "Task": bug["task_id"],
        "Cause": bug["category"] and f"{bug['category']}. {bug['detail']}",
        "Route": bug["route"],
        "Skill": bug["skill_version"] and f"{bug['role']}, version {bug['skill_version']}",
        "Mended by": ", ".join(bug["fix_tasks"]),
    }
    for name, fact in facts.items():
        if fact:
            _say(Text(f"  {name}: {fact}"))
    _say(Text())


def _say(text: Text) -> None:
    console().print(text, soft_wrap=True)
