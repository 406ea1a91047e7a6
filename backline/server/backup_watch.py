"""Notices a nightly backup that was killed, hangs or never starts, and so cannot say so itself."""

import time
from contextlib import suppress
from datetime import timedelta

from pipelines.upkeep import nightly_backup
from resources import clock
from resources.errors import BacklineError
from resources.home import Home
from resources.settings import load_settings
from resources.store.backups import last_backup_at
from resources.store.damage import backup_failure

# The longest day has 25 hours.
_LONGEST_DAY = timedelta(hours=25)
# Time for the schedule to catch up after `up` was off, or the machine was asleep.
_GRACE_SECONDS = 3600


class BackupWatch:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._last_in_order = time.monotonic()

    def check(self) -> None:
        with suppress(BacklineError, OSError):  # The next call tries again.
            if problem := self._problem():
                nightly_backup.report_failure(load_settings(), problem)

    def _problem(self) -> str | None:
        path = self._home.path
        if nightly_backup.clear_if_killed(path):
            return "Its run was stopped before it had finished."
        last = last_backup_at(path)
        if abs(clock.now() - last) < _LONGEST_DAY or backup_failure(path):
            self._last_in_order = time.monotonic()
        elif time.monotonic() - self._last_in_order >= _GRACE_SECONDS:
            self._last_in_order = time.monotonic()
            if not self._is_turned_off():
                return (
                    f"No backup has been made since {clock.local(last)}. In Dagster, see why the "
                    "job back_up_database does not start or end, and terminate a run that hangs."
                )
        return None

    def _is_turned_off(self) -> bool:
        """Whether a person has stopped the schedule. Asked last, because it loads Dagster."""
        from resources.runtime.instance import is_turned_off, open_if_created

        with suppress(Exception):  # Dagster's storage may be what is wrong.
            if instance := open_if_created(self._home):
                with instance:
                    return is_turned_off(instance, "nightly_backup")
        return False
