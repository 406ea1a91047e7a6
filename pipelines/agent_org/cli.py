"""The commands for coding tasks and bugs, and their terminal views."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NoReturn

import click
from rich.text import Text

from pipelines.agent_org.request import BugRequest, TaskRequest
from pipelines.core.cli import flags
from pipelines.core.cli.terminal import View, console
from resources.errors import Refused
from resources.system.files import absolute
from resources.text import from_unicode

if TYPE_CHECKING:
    from pipelines.core.kind import Item
    from resources.home import Home

_ORDER = ("brd", "prd", "sdd", "benchmark", "diff", "tests")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_LINES_SHOWN = 200


@click.command()
@click.argument("goal", required=False)
@click.option("--repo", type=flags.PATH, default=".", metavar="PATH", help="Default: this folder.")
@flags.options_of(TaskRequest)
@click.option("--check", is_flag=True, help="Only check that the tests run in the sandbox.")
@flags.detach
@flags.as_json
def task(goal: str | None, check: bool, detach: bool, as_json: bool, **options: Any) -> None:
    """Turn a goal into a branch whose acceptance tests pass.

    The work starts from the repository's last commit. GOAL may be -, for standard input.
    """
    from pipelines.agent_org import commands
    from pipelines.agent_org.environment.spec import notices
    from pipelines.agent_org.records import Task
    from pipelines.core.cli.running import run_item
    from resources.git import Repository
    from resources.home import open_home

    if goal is None and not check:
        raise click.UsageError("Missing argument 'GOAL'.")
    home, request = open_home(), TaskRequest.parse({"goal": _text(goal or ""), **options})
    if sys.stdin.isatty() and sys.stderr.isatty() and not (as_json or request.trust):
        _offer_trust(home, request)
    if check:
        _check(home, request, as_json)

    def submit() -> "Item":
        item = commands.submit(home, request)
        with home.store.read() as tx:
            said = list(notices(Task.load(tx, item.id).request))
        if Repository.open(absolute(request.repo)).has_uncommitted_work():
            said.append("Your uncommitted work is left alone; the task does not see it.")
        for line in said:
            click.echo(line, err=True)
        return item

    run_item(home, submit, detach=detach, as_json=as_json)


def _offer_trust(home: "Home", request: TaskRequest) -> None:
    from pipelines.agent_org.environment.config import CONFIG_FILE, RepositoryConfig
    from pipelines.agent_org.environment.spec import open_repository

    repo, commit = open_repository(request.repo)
    config = RepositoryConfig.read(repo, commit)
    question = f"{CONFIG_FILE} asks for {config.needing_trust}. Accept that for this repository?"
    if not config.is_trusted(home, repo) and click.confirm(question, err=True):
        config.trust(home, repo)


def _check(home: "Home", request: TaskRequest, as_json: bool) -> NoReturn:
    from pipelines.agent_org.environment import preflight

    found = preflight.check(home, request)
    fields = {"test": found.test, **found.counts.model_dump(), "message": found.message}
    click.echo(json.dumps(fields) if as_json else found.message)
    sys.exit(0 if found.usable else 1)


@click.command()
@click.argument("text")
@flags.options_of(BugRequest)
@flags.detach
@flags.as_json
def bug(text: str, detach: bool, as_json: bool, **options: Any) -> None:
    """Report a bug: trace its cause, and queue a task that fixes it."""
    from pipelines.agent_org import commands
    from pipelines.core.cli.running import run_item
    from resources.home import open_home

    home, request = open_home(), BugRequest.parse({"text": _text(text), **options})
    run_item(home, lambda: commands.report_bug(home, request), detach=detach, as_json=as_json)


@click.command("skills")
@click.argument("role", required=False, type=click.Choice(["planner", "coder"]))
@click.option("--use", type=int, metavar="N", help="Make later work use this version of ROLE's.")
@flags.as_json
def show_skills(role: Any, use: int | None, as_json: bool) -> None:
    """Show each version of the roles' skills, with what changed, or go back to one."""
    from pipelines.agent_org.roles import skills
    from resources.home import open_home

    if use is not None and role is None:
        raise Refused("Say whose skill: `backline skills coder --use 1`.")
    with open_home().store.write() as tx:
        if use is not None:
            skills.use(tx, role, use)
        histories = [skills.versions(tx, each) for each in ([role] if role else skills.ROLES)]
    for versions in histories:
        for older, skill in zip((None, *versions), versions, strict=False):
            diff = older and skill.diff_from(older)
            if as_json:
                click.echo(json.dumps({**asdict(skill), "diff": diff}))
                continue
            origin = f"from {skill.bug_id}" if skill.bug_id else "as shipped"
            heading = f"{skill.role}, version {skill.version}, {origin}"
            click.secho(heading + ", in use" * skill.in_use, bold=True)
            click.echo(f"{diff or skill.text}\n")


def _text(typed: str) -> str:
    if typed != "-":
        return typed
    try:
        return from_unicode(sys.stdin.buffer.read())
    except UnicodeDecodeError:
        raise Refused("Standard input is not UTF-8 or UTF-16 text.") from None


def show_task(title: str, task: Mapping[str, Any]) -> None:
    rounds = f"round {task['loop_round']} of {task['rounds_allowed']}"
    about = (task["repo"], task["branch"], rounds)
    _print(Text.assemble((title, "bold"), *(f" · {each}" for each in about if each)))
    latest = {each["name"]: each for each in task["documents"]}
    for document in (latest[name] for name in _ORDER if name in latest):
        name, lines = document["name"], document["text"].splitlines()
        is_markdown = name not in ("diff", "tests")
        heading = lines[0].removeprefix("# ") if is_markdown else name.capitalize()
        _print(Text(f"\n{heading}, version {document['version']}", "bold"))
        for line in lines[2 * is_markdown : _LINES_SHOWN]:
            _print(Text(line, _DIFF_COLOURS.get(line[:1], "") if name == "diff" else ""))
        if len(lines) > _LINES_SHOWN:
            _print(Text(f"{len(lines) - _LINES_SHOWN:,} more lines are in its file.", "dim"))
    for bug in task["bugs"]:
        _print(Text())
        show_bug(f"{bug['id']} ({bug['state']})", bug)
    if not task["bugs"]:
        _print(Text())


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
        "Fixed by": ", ".join(bug["fix_tasks"]),
    }
    for name, fact in facts.items():
        if fact:
            _print(Text(f"  {name}: {fact}"))
    _print(Text())


def _print(text: Text) -> None:
    console().print(text, soft_wrap=True)


COMMANDS = [task, bug, show_skills]
VIEWS = {"task": View(show_task), "bug": View(show_bug)}
