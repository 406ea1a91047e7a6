"""Dagster's event log on PostgreSQL, pooled and batched like the one on SQLite."""

from collections.abc import Mapping
from typing import Any, Self

import sqlalchemy as sa
from dagster._serdes import ConfigurableClassData
from dagster_postgres.event_log import PostgresEventLogStorage

from resources.runtime.storage import BatchingEventLog


class PostgresEventLog(BatchingEventLog, PostgresEventLogStorage):
    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]
    ) -> Self:
        log = cls(inst_data=inst_data, postgres_url=config_value["postgres_url"])
        log._engine = sa.create_engine(
            log.postgres_url, isolation_level="AUTOCOMMIT", pool_size=2, pool_pre_ping=True
        )
        return log

    def dispose(self) -> None:
        super().dispose()
        self._engine.dispose()
