"""The command for deployments, and a deployment's terminal view."""

from collections.abc import Mapping
from typing import Any

import click
from rich.text import Text

from pipelines.core.cli import flags
from pipelines.core.cli.terminal import View, console


@click.command()
@click.argument("ref")
@click.option("--detach", is_flag=True, help="Do not follow it to its end.")
@flags.as_json
def deploy(ref: str, detach: bool, as_json: bool) -> None:
    """Have the supervisor deploy a commit, branch or tag, and roll it back if it is bad.

    Exits 0 when it is finalized, 1 when it is rolled back, and 3 when it needs you.
    """
    from pipelines.core.cli.running import run_item
    from pipelines.core.kind import Item
    from pipelines.deploys import commands
    from pipelines.deploys.kind import DEPLOYS
    from resources.home import open_home

    home = open_home()
    run_item(home, lambda: Item(DEPLOYS, commands.stage(home, ref)), detach=detach, as_json=as_json)


def show_deploy(title: str, deployment: Mapping[str, Any]) -> None:
    after = f" · after {deployment['previous_commit'][:12]}" + " · live" * deployment["is_live"]
    lines = [Text.assemble((title, "bold"), after)]
    for check in deployment["checks"]:
        name = (f"  {check['name']:<14}", "green" if check["passed"] else "red")
        lines.append(Text.assemble(name, check["message"]))
    for sample in deployment["samples"][-1:]:
        window = sample["window"]
        signals = (
            f"exits {sample['exits']}, failed probes {sample['failed_probes']}, engine errors "
            f"{window['errors']} of {window['work']}, approved {window['approved']} of "
            f"{window['verdicts']}"
        )
        lines.append(Text(f"  {'signals':<14}{signals}"))
    if deployment["rollback_bug_id"]:
        lines.append(Text(f"  {'bug':<14}{deployment['rollback_bug_id']}"))
    if (fault := deployment["rollback_reason"]) and fault["output"]:
        lines += [Text("\nIts last output", "bold"), Text(fault["output"])]
    for line in (*lines, Text()):
        console().print(line, soft_wrap=True)


HEADING = "Deploys"
COMMANDS = [deploy]
VIEWS = {"deploy": View(show_deploy)}
