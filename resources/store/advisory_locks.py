"""Advisory locks, shared by all the machines that use a database."""

import zlib

import sqlalchemy as sa

_LOCK_NAMESPACE = 0x6261636B


def advisory_lock(tx: sa.Connection, name: str) -> None:
    """Hold the named lock until the transaction ends. Take it before row locks, or risk deadlock.

    This does nothing on SQLite, which has one writer anyway.
    """
    if tx.dialect.name == "postgresql":
        key = zlib.crc32(name.encode()) >> 1
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_NAMESPACE, key)))
