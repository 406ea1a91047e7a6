"""The ledger of model calls, the budgets, and what each item waits for."""

import sqlalchemy as sa

from resources.store.tables import Json, Moment, Serial, metadata, state_columns

_UNSETTLED = sa.text("outcome IS NULL")

model_calls = sa.Table(
    "model_calls",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("item_id", sa.Text, nullable=False, index=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False, index=True),
    # Empty while the call is in flight, then "answered" or the reason it was not.
    sa.Column("outcome", sa.Text),
    # An estimate, until the provider's own figures replace it.
    sa.Column("prompt_tokens", sa.BigInteger, nullable=False),
    sa.Column("completion_tokens", sa.BigInteger, nullable=False),
    sa.Column("usd", sa.Float),
    sa.Column("estimated", sa.Boolean, nullable=False),
    # The most that the call can cost. Budgets count this while it is in flight.
    sa.Column("reserved_tokens", sa.BigInteger, nullable=False),
    sa.Column("reserved_usd", sa.Float),
    sa.Index(
        "ix_model_calls_unsettled",
        "outcome",
        "at",
        sqlite_where=_UNSETTLED,
        postgresql_where=_UNSETTLED,
    ),
)

# Sums of the settled calls. Only the triggers on `model_calls` write here (migration 0015).
call_totals = sa.Table(
    "call_totals",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    # A quarter of an hour or a day, from `start` in Unix time. It may have several rows.
    sa.Column("seconds", sa.Integer, nullable=False),
    sa.Column("start", sa.BigInteger, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("prompt_tokens", sa.BigInteger, nullable=False),
    sa.Column("completion_tokens", sa.BigInteger, nullable=False),
    sa.Column("usd", sa.Float, nullable=False),
    sa.Column("priced_calls", sa.BigInteger, nullable=False),
    sa.Column("estimated_calls", sa.BigInteger, nullable=False),
    sa.Index(None, "seconds", "start"),
)

# One row per account, so that locking it covers every process's claim on the call limit.
call_shares = sa.Table(
    "call_shares",
    metadata,
    sa.Column("account", sa.Text, primary_key=True),
    sa.Column("claims", Json, nullable=False),
)

budgets = sa.Table(
    "budgets",
    metadata,
    sa.Column("per", sa.Text, primary_key=True),
    sa.Column("tokens", sa.BigInteger),
    sa.Column("usd", sa.Float),
)

budget_guardrails = sa.Table("budget_guardrails", metadata, *state_columns())

quota_gates = sa.Table(
    "quota_gates",
    metadata,
    sa.Column("account", sa.Text, primary_key=True),
    sa.Column("limit_type", sa.Text, nullable=False),
    sa.Column("available_at", Moment, nullable=False),
    sa.Column("probes", sa.Integer, nullable=False),
    sa.Column("probe_call", sa.BigInteger),
)

usage_limit_waits = sa.Table(
    "usage_limit_waits",
    metadata,
    *state_columns(),
    sa.Column("account", sa.Text),
    sa.Column("started_at", Moment),
)

# Replies that were paid for and cannot be used, so that a question is never bought again.
unusable_replies = sa.Table(
    "unusable_replies",
    metadata,
    sa.Column("item_id", sa.Text, primary_key=True),
    # A digest of the subject and the prompt.
    sa.Column("question", sa.Text, primary_key=True),
    sa.Column("reply", Json, nullable=False),
    # True if no repair request follows.
    sa.Column("is_final", sa.Boolean, nullable=False),
)
