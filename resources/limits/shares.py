"""Dividing an account's call limit among the processes that use it, on any machine.

A process holds a share and makes calls within it, so a call itself costs no transaction. The
shares never add up to more than the limit: one grows only by what the others have given back.
"""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from resources import clock
from resources.frozen import Frozen
from resources.limits.tables import call_shares
from resources.store.database import Store, insert_if_new
from resources.system.processes import ProcessId

_RENEWALS_PER_LEASE = 6


class Claim(Frozen):
    owner: str
    process: ProcessId
    wanted: int
    held: int
    expires_at: datetime

    def is_alive(self) -> bool:
        return self.expires_at > clock.now() and self.process.is_running() is not False


def divide(limit: int, wants: Sequence[int]) -> list[int]:
    """Deal the limit out in turns, first to those who want more. Earlier ones get the remainder."""
    shares = [0] * len(wants)
    for _ in range(limit):
        _, _, turn = min((has >= wants[n], has, n) for n, has in enumerate(shares))
        shares[turn] += 1
    return shares


class CallShare:
    """One client's part of the limit. It lapses like a lease, unless it is renewed."""

    def __init__(self, store: Store, account: str, limit: int, lease_seconds: float) -> None:
        self._store = store
        self._account = account
        self._limit = limit
        self._lease = timedelta(seconds=lease_seconds)
        self._owner = uuid.uuid4().hex
        self._claims = sa.select(call_shares.c.claims).filter_by(account=account)
        # How long an answer of `renew` holds, with room for clocks that differ.
        self.good_for_seconds = lease_seconds / 2

    def renew(self, wanted: int, in_use: int) -> int:
        """Return how many calls may be in flight. `in_use` stays held, whatever the answer is."""
        with self._store.read() as tx:
            before = _parsed(tx.scalar(self._claims))
        after, allowed = self._revised(before, wanted, in_use)
        if after == before:
            return allowed
        with self._store.write() as tx:
            if not before:
                insert_if_new(tx, call_shares, {"account": self._account, "claims": []})
            before = _parsed(tx.scalar(self._claims.with_for_update()))
            after, allowed = self._revised(before, wanted, in_use)
            claims = [each.model_dump(mode="json") for each in after]
            tx.execute(call_shares.update().filter_by(account=self._account), {"claims": claims})
        return allowed

    def _revised(self, before: list[Claim], wanted: int, in_use: int) -> tuple[list[Claim], int]:
        """Return the updated claims, in their original order, and this client's limit."""
        claims = {each.owner: each for each in before if each.is_alive()}
        others = [each for each in claims.values() if each.owner != self._owner]
        if not (wanted or in_use):
            return others, 0
        # Alone, it takes everything, and so has nothing to write as its calls come and go.
        wanted = min(wanted, self._limit) if others else self._limit
        wants = {owner: each.wanted for owner, each in claims.items()} | {self._owner: wanted}
        fair = dict(zip(wants, divide(self._limit, list(wants.values())), strict=True))
        free = self._limit - sum(each.held for each in others)
        allowed = max(min(fair[self._owner], free), 0)
        expires_at, old = clock.now() + self._lease, claims.get(self._owner)
        if old and expires_at - old.expires_at < self._lease / _RENEWALS_PER_LEASE:
            expires_at = old.expires_at
        claims[self._owner] = Claim(
            owner=self._owner,
            process=ProcessId.mine(),
            wanted=wanted,
            held=max(allowed, in_use),
            expires_at=expires_at,
        )
        return list(claims.values()), allowed


def _parsed(claims: list[object] | None) -> list[Claim]:
    return [Claim.model_validate(each) for each in claims or ()]
