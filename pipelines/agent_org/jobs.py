"""`backline task --detach` and `backline bug --detach` as Dagster jobs."""

import dagster as dg
from pydantic import Field

from pipelines.agent_org import commands
from pipelines.agent_org.kind import TASKS
from pipelines.core.dagster.jobs import checking, command_job, typed_path
from pipelines.core.kind import Item, find
from resources.home import Home


class TaskRequest(dg.Config):
    goal: str = Field(description="What should be true afterwards.")
    repo: str = Field(description="A git repository. A relative path starts where `up` did.")
    test: str | None = Field(None, description="The command that runs the project's tests.")
    setup: str | None = Field(None, description="A command that installs what the tests need.")
    merge: bool = Field(False, description="Merge the validated commit into the current branch.")
    agent: str | None = Field(None, description="loop or claude.")
    model: str | None = Field(None, description="The agents' model.")
    no_sandbox: bool = Field(False, description="Run the agents' commands with all your rights.")


class BugRequest(dg.Config):
    text: str = Field(description="What is wrong.")
    task: str | None = Field(None, description="The task's id. By default, the likeliest one.")
    engine: bool = Field(False, description="The fault is in Backline or the deployed service.")
    merge: bool = Field(False, description="Merge the task that mends it.")


def _submit(home: Home, request: TaskRequest) -> Item:
    options = request.model_dump(exclude={"repo"})
    return commands.submit(
        home, commands.request_for(home, repo=typed_path(home, "repo", request.repo), **options)
    )


def _report(home: Home, request: BugRequest) -> Item:
    if request.task:
        with checking("task"), home.store.read() as tx:
            find(tx, [TASKS], request.task)
    return commands.report_bug(home, **request.model_dump())


submit_task = command_job("submit_task", "Queues a coding task.", TaskRequest, _submit)
report_bug = command_job("report_bug", "Reports a bug in a task's work.", BugRequest, _report)
