"""Notices a nightly backup that was killed, hangs or never starts, and so cannot say so itself."""

import time
from contextlib import suppress
from datetime import datetime, timedelta

from pipelines.upkeep import nightly_backup
from resources import clock
from resources.errors import BacklineError
from resources.home import Home
from resources.settings import load_settings
from resources.store.backups import last_backup_at
from resources.store.damage import backup_failure

_SCHEDULE = "nightly_backup"
# The longest day has 25 hours.
_LONGEST_DAY = timedelta(hours=25)
# Time for the schedule to catch up after `up` was off, or the machine was asleep.
_GRACE_SECONDS = 3600
# A longer time between two checks was sleep, which the monotonic clock of Windows counts too.
_LONGEST_STEP_SECONDS = 60


class BackupWatch:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._last_check = time.monotonic()
        self._seconds_overdue = 0.0

    def check(self) -> None:
        with suppress(BacklineError, OSError):  # The next call tries again.
            if problem := self._problem():
                nightly_backup.report_failure(load_settings(), problem)

    def _problem(self) -> str | None:
        path, before, self._last_check = self._home.path, self._last_check, time.monotonic()
        if nightly_backup.clear_if_killed(path):
            return "Its run was stopped before it had finished."
        last = last_backup_at(path)
        if _is_within_a_day(last) or backup_failure(path):
            self._seconds_overdue = 0
            return None
        self._seconds_overdue += min(self._last_check - before, _LONGEST_STEP_SECONDS)
        if self._seconds_overdue < _GRACE_SECONDS:
            return None
        self._seconds_overdue = 0
        if self._is_off_or_new():
            return None
        return (
            f"No backup has been made since {clock.local(last)}. In Dagster, see why the "
            "job back_up_database does not start or end, and terminate a run that hangs."
        )

    def _is_off_or_new(self) -> bool:
        """Whether the schedule is stopped, or has had no night yet. This loads Dagster."""
        from resources.runtime.instance import is_turned_off, open_if_created, schedule_start

        with suppress(Exception):  # Dagster's storage may be what is wrong.
            if instance := open_if_created(self._home):
                with instance:
                    start = schedule_start(instance, _SCHEDULE)
                    is_new = start is not None and _is_within_a_day(start)
                    return is_new or is_turned_off(instance, _SCHEDULE)
        return False


def _is_within_a_day(moment: datetime) -> bool:
    return abs(clock.now() - moment) < _LONGEST_DAY
