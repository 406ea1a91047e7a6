"""The commands that are about coding tasks alone."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from pipelines.core.cli import flags
from resources.errors import Refused
from resources.text import from_unicode


@click.command()
@click.argument("goal")
@click.option("--repo", type=flags.PATH, default=".", metavar="PATH", help="Default: this folder.")
@click.option(
    "--test", metavar="COMMAND", help="Runs the project's tests, which must keep passing."
)
@click.option("--setup", metavar="COMMAND", help="Installs what the tests need, with the network.")
@click.option("--merge", is_flag=True, help="Merge the validated commit into the current branch.")
@click.option("--agent", type=click.Choice(["loop", "claude"]), help="Default: loop.")
@click.option("--model", metavar="NAME", help="The agents' model.")
@click.option("--no-sandbox", is_flag=True, help="Run the agents' commands with all your rights.")
@flags.detach
@flags.as_json
def task(goal: str, repo: Path, detach: bool, as_json: bool, **typed: Any) -> None:
    """Turn a goal into a branch whose acceptance tests pass.

    The work starts from the repository's last commit. GOAL may be -, for standard input.
    """
    from pipelines.agent_org import commands
    from pipelines.core.cli.running import work_on
    from pipelines.core.foreground import catching_interrupts
    from resources.git import Repository
    from resources.home import open_home

    home = open_home()
    request = commands.request_for(home, _text(goal), repo, **typed)
    if Repository.open(request.repo).has_uncommitted_work():
        click.echo("Your uncommitted work is left alone, and the task does not see it.", err=True)
    with catching_interrupts() as interrupted:
        item = commands.submit(home, request)
        work_on(home, [item], interrupted, detach=detach, as_json=as_json)


@click.command()
@click.argument("text")
@click.option("--task", metavar="ID", help="The task at fault. By default, the likeliest one.")
@click.option("--engine", is_flag=True, help="The fault is in Backline or the deployed service.")
@click.option("--merge", is_flag=True, help="Merge the task that mends it.")
@flags.detach
@flags.as_json
def bug(text: str, detach: bool, as_json: bool, **typed: Any) -> None:
    """Report a bug: trace its cause, and queue a task that mends it."""
    from pipelines.agent_org import commands
    from pipelines.core.cli.running import work_on
    from pipelines.core.foreground import catching_interrupts
    from resources.home import open_home

    home, text = open_home(), _text(text)
    with catching_interrupts() as interrupted:
        item = commands.report_bug(home, text, **typed)
        work_on(home, [item], interrupted, detach=detach, as_json=as_json)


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


COMMANDS = [task, bug, show_skills]
