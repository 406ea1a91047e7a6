"""What a person can ask for when submitting a coding task or reporting a bug."""

from typing import Literal

from pipelines.core.request import InputPath, Request, field


class TaskRequest(Request):
    goal: str = field("What should be true afterwards.", label="The goal", multiline=True)
    repo: InputPath = field(
        "A git repository. A relative path starts where `up` was started.",
        label="The repository's path",
        placeholder="~/code/project",
    )
    test: str | None = field(
        "The command that runs the project's tests, which must keep passing.",
        None,
        label="The command that runs its tests",
        metavar="COMMAND",
        placeholder="pytest -q",
        common=True,
    )
    setup: str | None = field(
        "A command that installs what the tests need. It may use the network.",
        None,
        label="A command that installs what they need (optional)",
        metavar="COMMAND",
        common=True,
    )
    agent: Literal["loop", "claude"] | None = field(
        "The tool loop or Claude Code. Default: the `agent` setting, or loop.", None, common=True
    )
    merge: bool = field("Merge the validated commit into the current branch.", False, common=True)
    model: str | None = field("The agents' model.", None, metavar="NAME")
    no_sandbox: bool = field("Run the agents' commands with all your rights.", False)


class BugRequest(Request):
    text: str = field("What is wrong.", label="What is wrong?", multiline=True)
    task: str | None = field(
        "The id of the task at fault. By default, the likeliest one.", None, metavar="ID"
    )
    engine: bool = field("The fault is in Backline or the deployed service.", False)
    merge: bool = field("Merge the fix once it is validated.", False, common=True)
