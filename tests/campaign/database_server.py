"""The campaign's own PostgreSQL server, which it may crash."""

import subprocess
from contextlib import closing
from pathlib import Path

import psycopg2


class DatabaseServer:
    def __init__(self, url):
        self._url = url
        self._data = Path(self._execute("SHOW data_directory"))
        program = (self._data / "postmaster.opts").read_text().split()[0]
        self._control = Path(program).with_name("pg_ctl")

    def create(self, name, template):
        """Gives the new database's URL."""
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url.removesuffix("postgres") + name

    def crash(self):
        self._order("stop", "--mode=immediate")

    def start(self):
        self._order("restart", "--log", self._data.with_name("log"))  # With its former options.

    def _order(self, *words):
        command = [self._control, "-D", self._data, "--wait", *words]
        owner, folder = self._data.stat().st_uid, self._data.parent
        subprocess.run(command, user=owner, cwd=folder, check=True, capture_output=True)

    def _execute(self, statement):
        with closing(psycopg2.connect(self._url)) as connection:
            connection.autocommit = True
            (cursor := connection.cursor()).execute(statement)
            return cursor.description and cursor.fetchone()[0]
