"""Taking turns at what no row lock covers, across all the machines that share a database."""

import zlib

import sqlalchemy as sa

_OURS = 0x6261636B


def advisory_lock(tx: sa.Connection, name: str) -> None:
    """Keep the turn until the transaction ends. Take it before any row, or two may deadlock.

    SQLite has one writer anyway.
    """
    if tx.dialect.name == "postgresql":
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_OURS, zlib.crc32(name.encode()) >> 1)))
