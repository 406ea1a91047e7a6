"""Following a fault back from its test, through the commits and the design, to a requirement."""

from pipelines.agent_org.records import Bug, Link, Task
from resources.git import Repository


def trace(repo: Repository, task: Task, bug: Bug) -> list[Link]:
    """Return the requirements whose checks failed, or all of them if none did."""
    if task.plan is None:
        return []
    commits = tuple(repo.log(task.base_commit, task.head))
    runs = task.verdict.runs if task.verdict and bug.faults else ()
    failed = {run.command for run in runs if not run.passed}
    links = [
        Link(
            requirement=f"{need.id}: {need.text}",
            design=tuple(f"{d.id}: {d.change}" for d in task.plan.sdd if need.id in d.requirements),
            commits=commits,
            tests=tuple(c.command for c in task.plan.benchmark if need.id in c.requirements),
        )
        for need in task.plan.prd
    ]
    return [link for link in links if failed.intersection(link.tests)] or links
