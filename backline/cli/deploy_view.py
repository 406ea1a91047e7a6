"""A deployment as a person reads it in a terminal."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

from pipelines.core.cli.terminal import console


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
