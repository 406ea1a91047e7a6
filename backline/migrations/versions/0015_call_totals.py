"""Totals of the settled model calls, by quarter of an hour and by day.

Triggers keep them, so they also count what an older release writes.
"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_SPANS = "(SELECT 900 AS seconds UNION ALL SELECT 86400) AS spans"
_FIGURES = {
    "calls": "1",
    "prompt_tokens": "{0}.prompt_tokens",
    "completion_tokens": "{0}.completion_tokens",
    "usd": "coalesce({0}.usd, 0)",
    "priced_calls": "CAST({0}.usd IS NOT NULL AS INTEGER)",
    "estimated_calls": "CAST({0}.estimated AS INTEGER)",
}
_INSERT = f"INSERT INTO call_totals (seconds, start, model, {', '.join(_FIGURES)})"
_EPOCH = {
    "sqlite": "CAST(strftime('%s', substr({0}.at, 1, 19)) AS INTEGER)",
    "postgresql": "CAST(floor(extract(epoch FROM {0}.at)) AS BIGINT)",
}
_CHANGES = (
    ("INSERT", "NEW", 1),
    ("UPDATE", "NEW", 1),
    ("UPDATE", "OLD", -1),
    ("DELETE", "OLD", -1),
)


def upgrade() -> None:
    op.create_table(
        "call_totals",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("seconds", sa.Integer(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=False),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.Column("priced_calls", sa.BigInteger(), nullable=False),
        sa.Column("estimated_calls", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_call_totals_seconds_start", "call_totals", ["seconds", "start"])
    # The triggers come first: on PostgreSQL they lock out the writers that the sum would miss.
    dialect = op.get_bind().dialect.name
    (_sqlite_triggers if dialect == "sqlite" else _postgresql_triggers)()
    op.execute(f"{_INSERT} {_sums('model_calls', dialect)}")
    unsettled = sa.text("outcome IS NULL")
    op.create_index(
        "ix_model_calls_unsettled",
        "model_calls",
        ["outcome", "at"],
        sqlite_where=unsettled,
        postgresql_where=unsettled,
    )


def _sums(calls: str, dialect: str) -> str:
    sums = ", ".join(f"sum({each.format(calls)}) AS {name}" for name, each in _FIGURES.items())
    return f"""
        SELECT seconds, {_EPOCH[dialect].format(calls)} / seconds * seconds AS start, model, {sums}
        FROM {calls}, {_SPANS} WHERE outcome IS NOT NULL GROUP BY 1, 2, 3
    """


def _sqlite_triggers() -> None:
    for event, row, sign in _CHANGES:
        added = ", ".join(f"{n} = {n} + {sign} * {v.format(row)}" for n, v in _FIGURES.items())
        body = ""
        for seconds in (900, 86400):
            start = f"{_EPOCH['sqlite'].format(row)} / {seconds} * {seconds}"
            its = f"seconds = {seconds} AND start = {start} AND model = {row}.model"
            body += f"""
                {_INSERT} SELECT {seconds}, {start}, {row}.model, 0, 0, 0, 0, 0, 0
                WHERE NOT EXISTS (SELECT 1 FROM call_totals WHERE {its});
                UPDATE call_totals SET {added} WHERE {its};
            """
        op.execute(f"""
            CREATE TRIGGER call_totals_{event}_{row} AFTER {event} ON model_calls
            WHEN {row}.outcome IS NOT NULL BEGIN {body} END
        """)


def _postgresql_triggers() -> None:
    """A writer that finds a period's rows locked adds another, so none waits or deadlocks."""
    op.execute(f"""
        CREATE FUNCTION add_call_totals() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE
            sign integer := TG_ARGV[0];
            part record;
        BEGIN
            FOR part IN {_sums("changed", "postgresql")} LOOP
                UPDATE call_totals SET {", ".join(f"{n} = {n} + sign * part.{n}" for n in _FIGURES)}
                WHERE id = (
                    SELECT id FROM call_totals
                    WHERE seconds = part.seconds AND start = part.start AND model = part.model
                    LIMIT 1 FOR UPDATE SKIP LOCKED
                );
                IF NOT FOUND THEN
                    {_INSERT} VALUES (
                        part.seconds, part.start, part.model,
                        {", ".join(f"sign * part.{name}" for name in _FIGURES)}
                    );
                END IF;
            END LOOP;
            RETURN NULL;
        END $$
    """)
    for event, rows, sign in _CHANGES:
        op.execute(f"""
            CREATE TRIGGER call_totals_{event}_{rows} AFTER {event} ON model_calls
            REFERENCING {rows} TABLE AS changed EXECUTE FUNCTION add_call_totals('{sign}')
        """)
