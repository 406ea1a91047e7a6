"""The interface between the core and a kind of item. A pipeline provides nothing else to it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.core.errors import Failure
from resources import clock
from resources.errors import ItemDeleted, Refused
from resources.folding import fold
from resources.home import Home
from resources.limits.holds import Hold
from resources.store.machines import Machine
from resources.store.tables import Row, deleted_items
from resources.system.processes import is_being_written
from resources.text import printable


class Source(Enum):
    """Who asks for a retry."""

    PERSON = auto()  # `retry` or `resume`, from the terminal, the console or a job.
    RESUBMISSION = auto()  # The same input, submitted again.
    BUTTON = auto()  # Materialize, Launch or Re-execute in Dagster.
    BACKFILL = auto()
    RECOVERY = auto()  # Backline itself, after a full disk.


@dataclass(frozen=True)
class RetryRequest:
    """A request to do an item's unfinished work.

    `cause` settles a vote on a root cause, and `replan` asks for a new plan.
    """

    source: Source = Source.PERSON
    note: str | None = None
    cause: str | None = None
    replan: bool = False

    @property
    def is_decision(self) -> bool:
        """True if it may approve, answer a question or raise a limit, as only a person can."""
        return self.source is Source.PERSON


@dataclass(frozen=True)
class Progress:
    share: float
    text: str
    # The step that `text` is about. The terminal shows its name, and the console its label.
    step: str = ""


@dataclass(frozen=True)
class Belongings:
    """What is deleted with an item, besides its rows and its folders in `results` and `work`."""

    # Items that cannot do without it.
    items: Sequence["Item"] = ()
    # Files in the home. One that another item uses stays.
    files: Sequence[Path] = ()
    # The git repository that lists the folders in its work folder as worktrees.
    repository: Path | None = None


@dataclass(frozen=True)
class Lifecycle:
    """How a kind's items move. Each `Row` is the item's own, already locked."""

    # Selects the items that have work to do now, ignoring budgets and quotas.
    ready: Callable[[], sa.ColumnElement[bool]]
    # Reopens unfinished work. Returns True if the item needs a new run.
    retry: Callable[[sa.Connection, Row, RetryRequest], bool]
    # Stops an active item, with the reason "canceled".
    cancel: Callable[[sa.Connection, Row], None]
    # Stops automatic work on the item until it is retried.
    fail: Callable[[sa.Connection, Row, Failure], None]
    # The kind's own `--json` fields.
    details: Callable[[sa.Connection, str], Mapping[str, Any]]

    # Resets whatever a run that has ended left in progress.
    recover: Callable[[sa.Connection, Row], None] = lambda tx, row: None
    # A wait of the kind's own. The core knows those for budgets, quotas and retries.
    hold: Callable[[sa.Connection, str], Hold | None] = lambda tx, item_id: None
    # Selects at least the items that have such a wait, so that a list need not ask of each.
    may_hold: Callable[[], sa.ColumnElement[bool]] = sa.true
    # The items that such a wait leaves to a person, each with a name for what it asks. The webhook
    # is told of each name once.
    questions: Callable[[sa.Connection], Mapping[str, str]] = lambda tx: {}
    # Called when a budget or a quota needs a person, for a machine that has a state for that.
    block: Callable[[sa.Connection, Row, Hold], None] = lambda tx, row, hold: None
    # Stores a request's note and decisions, before `retry`. None if the kind takes none.
    add_note: Callable[[sa.Connection, Row, RetryRequest], None] | None = None
    # Deletes its rows in the kind's other tables, or raises `Refused`. The core deletes the rest.
    delete: Callable[[sa.Connection, Home, Row], Belongings] = lambda tx, home, row: Belongings()
    # Chooses, of the items that are due, oldest first, those for which there is a slot now.
    admit: Callable[[sa.Connection, Sequence[str]], Collection[str]] = lambda tx, ids: ids
    progress: Callable[[sa.Connection, Collection[str]], Progress | None] = lambda tx, ids: None
    # Whether an ended item passes each check of its result, where that can change with no run.
    checks: Callable[[sa.Connection, str], Mapping[str, bool]] | None = None
    # Selects the steps that have succeeded since a time: step, started_at, ended_at.
    step_times: Callable[[datetime], sa.Select[str, datetime, datetime]] | None = None


@dataclass(frozen=True)
class Runs:
    """The Dagster runs that work on a kind's items."""

    job: str
    # Runs at once on one machine, or the name of the setting that limits them everywhere.
    slots: int | str
    # The Celery queue.
    queue: str = "model"
    # For items that go through several jobs, of which `job` is the first: the one due now.
    next_job: sa.ColumnElement[str] | None = None
    # True if a failed run is followed by another without a person asking.
    continue_after_failure: bool = False
    # Modules that every run imports late. `up` imports them once, for all runs.
    preload: Sequence[str] = ()

    def slots_in(self, home: Home) -> int:
        return self.slots if isinstance(self.slots, int) else getattr(home.settings, self.slots)


@dataclass(frozen=True)
class InboxFile:
    """A file that was not taken yet. `changed_at` is when it was last seen to change."""

    name: str
    path: Path
    changed_at: datetime
    quiet: timedelta

    def is_settled(self) -> bool:
        return clock.now() - self.changed_at >= self.quiet and not is_being_written(self.path)


@dataclass(frozen=True)
class Inbox:
    """A folder of the inbox, and how to submit files from it."""

    name: str
    # Takes the home, and then the paths of one group.
    submit: Callable[..., "Item"]
    # How long a file must stay unchanged before it is submitted.
    quiet: timedelta = timedelta(seconds=8)
    accepts: Callable[[str], bool] = lambda name: True
    # Files outside the folder that are treated as if they were in it.
    elsewhere: Callable[[Home], Sequence[Path]] = lambda home: ()
    # Chooses, of all the new files, those to take now.
    finished: Callable[[Home, Sequence[InboxFile]], Sequence[InboxFile]] = lambda home, files: [
        file for file in files if file.is_settled()
    ]
    # Divides those into the groups that make one item each.
    group: Callable[[Home, Sequence[Path]], Sequence[Sequence[Path]]] = lambda home, paths: [
        [path] for path in paths
    ]


@dataclass(frozen=True, eq=False)
class Kind:
    # The prefix of its items' ids, and their runs' tag.
    name: str
    machine: Machine
    # The states in which an item can still be canceled.
    active: frozenset[str]
    exit_codes: Mapping[str, int]
    lifecycle: Lifecycle
    # None if no Dagster run works on its items.
    runs: Runs | None
    step_machines: Sequence[Machine] = ()
    exit_codes_by_reason: Mapping[str, int] = field(default_factory=dict)
    inbox: Inbox | None = None
    # Selects the rows that are items. The others are part of an item, and are found only by id.
    listed: sa.ColumnElement[bool] = field(default_factory=sa.true)
    # Its own columns in `list`, by heading.
    list_columns: Mapping[str, sa.ColumnElement[Any]] = field(default_factory=dict)
    # What search finds an item by, besides its title and id. It takes the item's whole row.
    texts: Callable[[Row], Iterable[str | None]] = lambda row: ()
    # The git repository that an item's work folder holds worktrees of. It takes the whole row.
    work_repository: Callable[[Row], Path] | None = None
    # What `delete` adds to its question: what else goes with such an item, and what stays.
    deletion_note: str = ""
    # Raises `Refused` unless a release on trial may run this item. None means that it never may.
    check_canary: Callable[[Home, str], None] | None = None
    # Its plural name, if Windows cannot do its work. Items in a restored backup stay as they are.
    needs_linux: str | None = None

    def __post_init__(self) -> None:
        states = {state for edge in self.machine.edges for state in edge}
        ends = states - {old for old, _new in self.machine.edges}
        if missing := ends - self.active - self.exit_codes.keys():
            raise ValueError(f"The {self.name} state {min(missing)} needs an exit code.")

    @property
    def table(self) -> sa.Table:
        return self.machine.table

    @property
    def is_claimed(self) -> sa.ColumnElement[bool]:
        """Select the items that a run holds. SQLite would use no index for IS NOT NULL."""
        return self.table.c.claim_token > ""

    @property
    def partitions(self) -> str:
        """The name of the Dagster partitions that are its items."""
        return f"{self.name}s"


@dataclass(frozen=True)
class Item:
    kind: Kind
    id: str


def find(tx: sa.Connection, kinds: Sequence[Kind], typed: str, *, by_title: bool = False) -> Item:
    """Return the item with this id. The start of an id is enough, with or without its kind.

    With `by_title`, so is its title, or a part that no other title has.
    """
    start = typed.strip().lower()
    found = []
    if start and start.isascii() and start.isprintable():
        for kind in kinds:  # A whole id is found by index, and the start of one is not.
            if tx.scalar(sa.select(sa.exists().where(kind.table.c.id == start))):
                return Item(kind, start)
        for kind in kinds:
            ids = kind.table.c.id
            spellings = (start, f"{kind.name}-{start}")
            matches = sa.or_(*(ids.startswith(each, autoescape=True) for each in spellings))
            found += [Item(kind, id_) for id_ in tx.scalars(sa.select(ids).where(matches).limit(3))]
    if by_title and start and (titled := _with_title(tx, kinds, typed, partly=not found)):
        return titled
    if not found:
        if tx.scalar(sa.select(sa.exists().where(deleted_items.c.id == printable(start)))):
            raise ItemDeleted(start)
        name = "id or title" if by_title else "id"
        raise Refused(f"No item has the {name} {typed!r}. `backline list` shows them all.")
    if len(found) > 1:
        raise Refused(f"{typed!r} could be {found[0].id} or {found[1].id}. Type more of the id.")
    return found[0]


def _with_title(
    tx: sa.Connection, kinds: Sequence[Kind], typed: str, *, partly: bool
) -> Item | None:
    """Compare in Python, because SQLite ignores case in ASCII only."""

    def key(title: str) -> str:
        return " ".join(fold(title).split())

    wanted = key(typed)
    titles = {
        Item(kind, row.id): row.title
        for kind in kinds
        for row in tx.execute(sa.select(*kind.table.c["id", "title"]).where(kind.listed))
        if wanted in key(row.title)
    }
    exact = [item for item, title in titles.items() if title.lower() == typed.strip().lower()]
    whole = [item for item, title in titles.items() if key(title) == wanted]
    found = exact or whole or (list(titles) if partly else [])
    if len(found) > 1:
        some = ", ".join(f"{item.id} ({titles[item][:40]})" for item in found[:5])
        raise Refused(f"{len(found)} items have the title {typed!r}, such as {some}. Give an id.")
    return found[0] if found else None
