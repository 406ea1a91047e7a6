"""The commands for coding tasks and bugs."""

import json
import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from pipelines.agent_org import terminal
from pipelines.agent_org.request import BugRequest, TaskRequest
from pipelines.core.cli import flags
from pipelines.core.cli.terminal import View
from resources.errors import Refused
from resources.system.files import absolute
from resources.system.platform import refuse_on_windows
from resources.text import from_unicode, printable

if TYPE_CHECKING:
    from pipelines.core.kind import Item
    from resources.home import Home

_FOLLOW_SECONDS = 0.5


@click.command()
@click.argument("goal", required=False)
@click.option("--repo", type=flags.PATH, default=".", metavar="PATH", help="Default: this folder.")
@click.option("--goal-file", type=flags.PATH, metavar="FILE", help="Read the goal from this file.")
@flags.options_of(TaskRequest)
@click.option("--check", is_flag=True, help="Only check that the tests run in the sandbox.")
@flags.detach
@flags.as_json
def task(
    goal: str | None,
    goal_file: Path | None,
    check: bool,
    detach: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Turn a goal into a branch whose acceptance tests pass.

    The work starts from the repository's last commit. GOAL may be -, for standard input.
    """
    from pipelines.agent_org import commands
    from pipelines.agent_org.environment.spec import notices
    from pipelines.agent_org.records import Task
    from pipelines.core.cli.running import run_item
    from resources.git import Repository
    from resources.home import open_home

    refuse_on_windows("Coding tasks")
    if goal is None and not (check or goal_file):
        raise click.UsageError("Missing argument 'GOAL'.")
    if goal and goal_file:
        raise click.UsageError("Give either GOAL or --goal-file.")
    goal = _read(goal_file) if goal_file else _text(goal or "")
    home, request = open_home(), TaskRequest.parse({"goal": goal, **options})
    if sys.stdin.isatty() and sys.stderr.isatty() and not (as_json or request.trust):
        _offer_trust(home, request)
    if check:
        _check(home, request, as_json)

    def submit() -> "Item":
        item = commands.submit(home, request)
        with home.store.read() as tx:
            task = Task.load(tx, item.id)
            said = list(notices(task.request))
            for other in commands.unmerged_results(tx, task.request, task.base_commit):
                if other.id != task.id and not task.is_validated:
                    said.append(
                        f"{other.id} met this goal on an earlier commit, and this is a new task. "
                        f"To use that work, cancel this and run `backline merge {other.id}`."
                    )
        if Repository.open(absolute(request.repo)).has_uncommitted_work():
            said.append("Your uncommitted work is left alone; the task does not see it.")
        for line in said:
            click.echo(line, err=True)
        return item

    run_item(home, submit, detach=detach, as_json=as_json)


def _offer_trust(home: "Home", request: TaskRequest) -> None:
    from pipelines.agent_org.environment.config import CONFIG_FILE, RepositoryConfig
    from pipelines.agent_org.environment.spec import open_repository

    repo, commit = open_repository(request.repo, request.base)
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
@flags.item_id
@click.argument("text")
@click.option("--merge", is_flag=True, help="Merge the revised work once it is validated.")
@flags.detach
@flags.as_json
def revise(item_id: str, text: str, merge: bool, detach: bool, as_json: bool) -> None:
    """Change a finished task's work on its branch, and validate it again.

    TEXT may be -, for standard input.
    """
    from pipelines.agent_org import delivery
    from pipelines.core.cli.running import open_item, run_item

    refuse_on_windows("Coding tasks")
    (home, item), text = open_item(item_id, "task"), _text(text)
    queue = partial(delivery.revise, home, item.id, text, merge=merge)
    run_item(home, queue, detach=detach, as_json=as_json)


@click.command()
@flags.item_id
@flags.detach
@flags.as_json
def merge(item_id: str, detach: bool, as_json: bool) -> None:
    """Merge a finished task into the branch that it started from."""
    from pipelines.agent_org import delivery
    from pipelines.core.cli.running import open_item, run_item

    refuse_on_windows("Coding tasks")
    home, item = open_item(item_id, "task")
    run_item(home, partial(delivery.merge, home, item.id), detach=detach, as_json=as_json)


@click.command()
@flags.item_id
@click.option("--follow", "-f", is_flag=True, help="Keep printing until it ends or needs you.")
@flags.as_json
def logs(item_id: str, follow: bool, as_json: bool) -> None:
    """Show what a task's agents read, run and say."""
    from pipelines.agent_org import activity
    from pipelines.core import views
    from pipelines.core.cli.running import open_item

    (home, item), last_id = open_item(item_id), 0
    if item.kind.name not in VIEWS:
        raise Refused(f"{item.id} is a {item.kind.name}, which has no agents.")
    while True:
        with home.store.read() as tx:
            status, entries = views.status(tx, item), activity.since(tx, item.id, last_id)
        for entry in entries:
            last_id, line = entry.id, f"{entry.at.astimezone():%H:%M:%S} {entry}"
            click.echo(entry.model_dump_json(exclude={"id"}) if as_json else line)
        if not (follow and status.is_active) or status.needs_person:
            break
        time.sleep(_FOLLOW_SECONDS)
    if follow or not last_id:
        nothing = "" if last_id else " No activity of its agents is recorded."
        click.echo(f"{item.id} is {status.state}.{nothing}", err=True)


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
    return _read(Path(typed)) if typed == "-" else typed


def _read(path: Path) -> str:
    """Return the text of a file, or of standard input for `-`."""
    name = "Standard input" if str(path) == "-" else printable(str(path))
    try:
        with click.open_file(str(path), "rb") as file:
            return from_unicode(file.read())
    except OSError as error:
        raise Refused(f"{name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{name} is not UTF-8 or UTF-16 text.") from None


HEADING = "Coding tasks"
COMMANDS = [task, revise, merge, logs, bug, show_skills]
VIEWS = {
    "task": View(terminal.show_task, outcome=terminal.show_outcome),
    "bug": View(terminal.show_bug),
}
