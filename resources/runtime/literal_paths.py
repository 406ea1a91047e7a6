"""Make Dagster take the home's path as it is, whatever characters it has.

Dagster pastes the path into database URLs, where a `?` or a `%41` names another file. It also takes
it for a glob pattern, so that with a `[` in it `dagster.yaml` is silently ignored.
"""

import glob
from pathlib import Path
from typing import Any

from dagster._core.instance import config
from dagster._core.storage.event_log.sqlite import consolidated_sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.storage.schedules.sqlite import sqlite_schedule_storage
from dagster_shared.yaml_utils import load_yaml_from_globs

from resources.store.database import sqlite_url


def database_url(folder: str, name: str) -> str:
    return sqlite_url(Path(folder, f"{name}.db").absolute()).render_as_string()


def _load_yaml(path: str) -> Any:
    return load_yaml_from_globs(glob.escape(path))


def install() -> None:
    """Call this before opening an instance."""
    vars(config)["load_yaml_from_globs"] = _load_yaml
    for storage in (consolidated_sqlite_event_log, sqlite_run_storage, sqlite_schedule_storage):
        vars(storage)["create_db_conn_string"] = database_url
