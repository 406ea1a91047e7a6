"""Counting the three views, and the route that follows from the cause."""

from collections.abc import Sequence

from pipelines.agent_org.records import Bug, Route, Vote

VIEWS = ("correctness", "requirements", "skills")


def agreed(votes: Sequence[Vote]) -> Vote | None:
    """Return the first of two votes for the same cause. An abstention agrees with nothing."""
    causes = [vote.cause for vote in votes]
    return next((vote for vote in votes if vote.cause and causes.count(vote.cause) >= 2), None)


def route_for(bug: Bug, before: Bug | None) -> Route:
    """Choose the route. A failure that survives a fix is replanned, whoever is blamed."""
    is_the_plans = bug.category == "planning" or (
        bug.category == "skill_defect" and bug.role == "planner"
    )
    came_twice = before is not None and bool(bug.faults) and _failure(before) == _failure(bug)
    return "full_replan" if is_the_plans or came_twice else "fast_lane"


def _failure(bug: Bug) -> set[tuple[str, str]]:
    return {(fault.code, fault.subject) for fault in bug.faults or ()}
