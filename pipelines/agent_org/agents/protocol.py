"""What the engine asks of an agent, whichever back end is behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from resources.errors import Rejected, WorkError

Answer = TypeVar("Answer", bound=BaseModel)


class Verb(StrEnum):
    """What an agent does, in its log."""

    SAYS = "says"
    READS = "reads"
    SEARCHES = "searches"
    WRITES = "writes"
    DELETES = "deletes"
    RUNS = "runs"
    SEES = "sees"
    ANSWERS = "answers"


Log = Callable[[Verb, str], None]


@dataclass(frozen=True)
class Assignment(Generic[Answer]):
    """A piece of work for one role.

    The first of `requests` is the work. Each later one is the engine's reply to the answer before
    it, and continues the same conversation. Without a `folder` the agent has no tools.
    """

    subject: str
    instructions: str
    requests: tuple[str, ...]
    shape: type[Answer]
    folder: Path | None = None
    log: Log = lambda verb, text: None


def prose_of(answer: Mapping[str, Any]) -> str:
    """Return an answer's text fields, one to a line, for the log."""
    texts = {name: value for name, value in answer.items() if value and isinstance(value, str)}
    return "\n".join(f"{name}: {text}" for name, text in texts.items())


class Journal(Protocol):
    """One conversation's checkpoint. Only the back end knows what is in it."""

    def load(self) -> Mapping[str, Any] | None: ...

    def save(self, tx: sa.Connection, checkpoint: Mapping[str, Any], *, answered: bool) -> None:
        """Store it. `answered` means that a usable reply came, which resets the attempts."""


class Agent(Protocol):
    """Works for one task's run. Thread-safe."""

    def work(self, assignment: Assignment[Answer], journal: Journal) -> Answer:
        """Return the answer to the last request. What the journal holds is never paid for again.

        Raises `Held` when a budget or a quota has parked the task, `CallAborted` when the run is
        stopping, `ModelError` as a model call does, `NeedsPerson` and `AgentFailed`.
        """
        ...


class NeedsPerson(WorkError):
    """The task must block. After `resume` the conversation continues."""


class AgentFailed(Rejected):
    """The agent used up its steps, went round in circles, or never gave a usable answer."""
