"""What a person can ask for when submitting a coding task or reporting a bug."""

import re
from typing import Annotated, Literal

import pydantic

from pipelines.core.request import InputPath, Request, checked, field
from resources.errors import Refused
from resources.text import printable
from resources.translation import N_, _


def _paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if not path.strip() or printable(path) != path:
            raise Refused(f"{path!r} is not a path")
    return paths


def _names(names: tuple[str, ...]) -> tuple[str, ...]:
    # The text is not quoted, since it may be NAME=SECRET.
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names):
        raise Refused(_("Give only a variable's name. Its value comes from the environment."))
    return names


_ONE_OR_MORE = pydantic.BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed)
Included = Annotated[tuple[str, ...], _ONE_OR_MORE, checked(_paths)]
Variables = Annotated[tuple[str, ...], _ONE_OR_MORE, checked(_names)]


class TaskRequest(Request):
    goal: str = field("What should be true afterwards.", label="The goal", multiline=True)
    repo: InputPath = field(
        "A git repository. A relative path starts where `up` was started.",
        label="The repository's path",
        metavar="DIR",
        hint="A git repository. The agents work on a branch of their own.",
    )
    test: str | None = field(
        "The command that runs the project's tests, which must keep passing. Default: detected.",
        None,
        label="The command that runs its tests",
        hint="Such as `pytest -q`. They must keep passing. Left empty, it is detected.",
        metavar="COMMAND",
        common=True,
    )
    setup: str | None = field(
        "A command that installs what the tests need. It may use the network.",
        None,
        label="A command that installs what they need (optional)",
        hint="It may use the network.",
        metavar="COMMAND",
        common=True,
    )
    agent: Literal["loop", "claude"] | None = field(
        "The tool loop or Claude Code. Default: the `agent` setting, or loop.",
        None,
        hint="`loop` uses your provider's model, and `claude` uses Claude Code.",
        common=True,
    )
    merge: bool = field(
        "Merge the validated commit into the branch that it starts from.",
        False,
        label="Merge it once it is validated",
        hint="Into the branch that it starts from.",
        common=True,
    )
    review_plan: bool = field(
        "Wait for your approval of the plan before any code is written.",
        False,
        label="Let me approve the plan before any code is written",
        hint="",
        common=True,
    )
    base: str | None = field(
        "The branch, tag or commit to start from. Default: the current one.",
        None,
        label="Start from",
        metavar="REF",
    )
    model: str | None = field("The agents' model.", None, hint="", metavar="NAME")
    planner_model: str | None = field(
        "Another model for the Planner.", None, hint="", metavar="NAME"
    )
    coder_model: str | None = field("Another model for the Coder.", None, hint="", metavar="NAME")
    reviewer_model: str | None = field(
        "Another model for the Reviewer.", None, hint="", metavar="NAME"
    )
    judge_model: str | None = field("Another model for the votes on a cause.", None, metavar="NAME")
    include: Included = field(
        "A git-ignored file or folder that the tests need, from the repository's root.",
        (),
        label="Ignored files that the tests need, one a line",
        hint="Paths from the repository's root.",
        metavar="PATH",
        multiline=True,
    )
    env: Variables = field(
        "The name of a variable that the tests need. Its value is never stored.",
        (),
        label="Variables that the tests need, one name a line",
        hint="Their values come from Backline's environment, and are never stored.",
        metavar="NAME",
        multiline=True,
    )
    trust: bool = field(
        "Accept the `setup`, `include` and `env` in .backline.toml.",
        False,
        label="Trust the repository's own settings",
    )
    no_sandbox: bool = field("Run the agents' commands with all your rights.", False)


class BugRequest(Request):
    text: str = field("What is wrong.", label=N_("What is wrong?"), hint="", multiline=True)
    task: str | None = field(
        "The id of the task at fault. By default, the likeliest one.",
        None,
        label=N_("The task at fault"),
        hint="",
        metavar="ID",
    )
    engine: bool = field(
        "The fault is in Backline or the deployed service.",
        False,
        label=N_("The fault is in Backline or the deployed service"),
        hint="",
    )
    merge: bool = field(
        "Merge the fix once it is validated.",
        False,
        label=N_("Merge the fix once it is validated"),
        hint="",
        common=True,
    )
