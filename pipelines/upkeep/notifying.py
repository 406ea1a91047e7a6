"""Notifies a webhook when an item finishes or needs a person.

Notifications are made from the stored events and kept until they are delivered, so a webhook
that is down, or a worker that is killed, delays one but does not lose it.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.errors import skipping_errors
from pipelines.core.inbox import refused_files, waiting_files
from pipelines.core.kind import Kind
from pipelines.core.tables import notifications
from pipelines.upkeep import webhook
from pipelines.upkeep.tables import bookmarks
from resources import clock
from resources.backoff import backoff
from resources.digest import digest
from resources.errors import BacklineError
from resources.home import Home
from resources.limits.budgets import GUARDRAIL, Guardrail
from resources.limits.quota import WAIT, Wait
from resources.settings import Settings
from resources.store.database import insert_if_new, open_store, upsert
from resources.store.tables import Row, events

MAX_ATTEMPTS = 20
_MAX_BACKOFF_SECONDS = 3600
_READER = "webhook"
# Events may commit out of order, so the bookmark stays this far behind.
_SETTLED = timedelta(minutes=1)
_MAX_AGE = timedelta(days=1)
_Body = dict[str, Any]


@dataclass(frozen=True)
class Alert:
    """A problem of Backline's own, and of no item. Without a `reason`, the problem has ended."""

    id: str
    subject: str
    reason: str | None
    message: str


def send_alert(settings: Settings, alert: Alert) -> bool:
    """Post an alert, or else store it for later tries. Return False if neither worked.

    It is posted first, because the database may be what is wrong.
    """
    if settings.webhook_url is None:
        return True
    body = _body(
        alert.message,
        event=alert.id,
        id=None,
        kind="system",
        title=alert.subject,
        state="failing" if alert.reason else "recovered",
        reason=alert.reason,
        message=alert.message,
        needs_person=alert.reason is not None,
        at=clock.now().isoformat(),
    )
    if not (error := webhook.post(settings, body)):
        return True
    row = {"id": alert.id, "body": body, "error": error, "available_at": clock.now()}
    url = settings.database_url.get_secret_value() if settings.database_url else None
    try:
        with open_store(settings.home, url).write() as tx:
            insert_if_new(tx, notifications, row)
    except (BacklineError, OSError):
        return False
    return True


def pending(home: Home, kinds: Sequence[Kind]) -> list[str]:
    """Return a name for each delivery that is due."""
    if home.settings.webhook_url is None:
        return []
    _collect(home, kinds)
    with home.store.read() as tx:
        return [f"event {row.id} (try {row.attempts + 1})" for row in tx.execute(_due().limit(20))]


def notify(home: Home, kinds: Sequence[Kind], seconds: float = 20) -> list[str]:
    """Deliver pending notifications for about `seconds` at most, and return a line for each.

    The first call only sets the bookmark, so that past events are not sent.
    """
    if home.settings.webhook_url is None:
        return []
    _collect(home, kinds)
    deadline, lines = time.monotonic() + seconds, []
    while time.monotonic() < deadline and (row := _claim_next(home)):
        error = webhook.post(home.settings, row.body)
        done = {"available_at": None} if not error or row.attempts >= MAX_ATTEMPTS else {}
        with home.store.write() as tx:
            outcome = {"error": error, "sent_at": None if error else clock.now(), **done}
            tx.execute(notifications.update().filter_by(id=row.id), outcome)
        result = f"Not delivered ({error})" if error else "Delivered"
        lines.append(f"{result}: {row.body['content']}")
        if error:
            break
    return lines


def undelivered(tx: sa.Connection) -> list[Row]:
    return list(tx.execute(notifications.select().where(notifications.c.error.is_not(None))))


def _collect(home: Home, kinds: Sequence[Kind]) -> None:
    with home.store.read() as tx:
        start = tx.scalar(sa.select(bookmarks.c.event_id).filter_by(reader=_READER))
        newest = sa.select(sa.func.max(events.c.id))
        if start is None:
            bodies, bookmark = [], tx.scalar(newest) or 0
        else:
            bodies = [*_item_notifications(tx, kinds, start), *_inbox_notifications(tx)]
            bodies += _question_notifications(tx, kinds)
            settled = newest.where(events.c.id > start, events.c.at < clock.now() - _SETTLED)
            bookmark = tx.scalar(settled) or start
    if not bodies and bookmark == start:
        return
    with home.store.write() as tx:
        for body in bodies:
            row = {"id": body["event"], "body": body, "available_at": clock.now()}
            insert_if_new(tx, notifications, row)
        upsert(tx, bookmarks, {"reader": _READER, "event_id": bookmark})


def _item_notifications(tx: sa.Connection, kinds: Sequence[Kind], start: int) -> Iterator[_Body]:
    holds = [(GUARDRAIL.name, Guardrail.PAUSED.value), (WAIT.name, Wait.BLOCKED.value)]
    ends = {(k.machine.name, state): code for k in kinds for state, code in k.exit_codes.items()}
    found = tx.execute(
        events.select()
        .where(events.c.id > start, events.c.at > clock.now() - _MAX_AGE)
        .where(sa.tuple_(events.c.machine, events.c.to_state).in_([*holds, *ends]))
        .where(~sa.exists().where(notifications.c.id == sa.cast(events.c.id, sa.Text)))
        .order_by(events.c.id)
    ).all()
    statuses = {}
    for item_id in {event.item_id for event in found}:
        with skipping_errors(item_id):
            statuses[item_id] = views.statuses(tx, kinds, [item_id])[0]
    for event in (each for each in found if each.item_id in statuses):
        status, code = statuses[event.item_id], ends.get((event.machine, event.to_state))
        own = status.item.kind.machine.name
        has_own_event = code is None and (own, Wait.BLOCKED.value) in ends
        if has_own_event or (code is not None and event.machine != own):
            continue
        what = "needs you" if code is None else event.to_state
        yield _body(
            f"{status.title} ({event.item_id}): {what}. {event.message or ''}",
            event=str(event.id),
            id=event.item_id,
            kind=status.item.kind.name,
            title=status.title,
            state=status.state if code is None else event.to_state,
            reason=event.reason,
            message=event.message,
            needs_person=event.reason != "canceled" and code in (None, *views.NEEDS_PERSON_CODES),
            at=event.at.isoformat(),
        )


def _question_notifications(tx: sa.Connection, kinds: Sequence[Kind]) -> Iterator[_Body]:
    """Notify of the waits for a person that are no move of a machine, and so have no event."""
    named: dict[str, str] = {}
    for kind in kinds:
        with skipping_errors(f"the questions of {kind.partitions}"):
            asked = kind.lifecycle.questions(tx).items()
            named |= {f"{item_id}-{name}": item_id for item_id, name in asked}
    known = set(tx.scalars(sa.select(notifications.c.id).where(notifications.c.id.in_(named))))
    for name in sorted(named.keys() - known):
        (status,) = views.statuses(tx, kinds, [named[name]])
        yield _body(
            f"{status.title} ({status.item.id}): needs you. {status.message}",
            event=name,
            id=status.item.id,
            kind=status.item.kind.name,
            title=status.title,
            state=status.state,
            reason=status.reason,
            message=status.message,
            needs_person=True,
            at=clock.now().isoformat(),
        )


def _inbox_notifications(tx: sa.Connection) -> list[_Body]:
    """Notify of each refused file, and of the first file that waits for each wrong setting."""
    waiting = {row.setup_error: row for row in reversed(waiting_files(tx))}
    named = {
        **{f"inbox-{digest(r.folder, r.name, r.signature)}": r for r in refused_files(tx)},
        **{f"inbox-{digest(r.name, r.signature, error)}": r for error, r in waiting.items()},
    }
    known = set(tx.scalars(sa.select(notifications.c.id).where(notifications.c.id.in_(named))))
    return [
        _body(
            f"An inbox file was refused. {row.problem}"
            if row.problem
            else f"{row.name} waits in the inbox. {row.setup_error}",
            event=name,
            id=None,
            kind="inbox",
            title=row.name,
            state="refused" if row.problem else "waiting",
            reason="file_refused" if row.problem else "setup_error",
            message=row.problem or row.setup_error,
            needs_person=True,
            at=row.seen_at.isoformat(),
        )
        for name, row in named.items()
        if name not in known
    ]


def _body(sentence: str, **fields: object) -> _Body:
    """Build the payload: `text` for Slack and `content` for Discord, with mentions disabled."""
    short = sentence.strip()[:1900]
    escaped = short.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {**fields, "text": escaped, "content": short, "allowed_mentions": {"parse": []}}


def _due() -> sa.Select[*tuple[Any, ...]]:
    due = notifications.select().where(notifications.c.available_at <= clock.now())
    return due.order_by(notifications.c.available_at)


def _claim_next(home: Home) -> Row | None:
    """Claim the next due notification by postponing its retry, so no other process sends it."""
    with home.store.write() as tx:
        first = _due().limit(1).with_for_update()
        if (row := tx.execute(first).first()) is None:
            return None
        pause = backoff(row.attempts + 1, 6 * webhook.TIMEOUT_SECONDS, longest=_MAX_BACKOFF_SECONDS)
        retry_at = clock.now() + timedelta(seconds=pause)
        taken = {"attempts": row.attempts + 1, "available_at": retry_at}
        update = notifications.update().filter_by(id=row.id)
        return tx.execute(update.returning(notifications), taken).one()
