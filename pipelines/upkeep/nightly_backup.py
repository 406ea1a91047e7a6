"""The nightly backup: made and verified like any other, pruned, and reported if it fails."""

import re
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pipelines.upkeep.notifying import Alert, send_alert
from resources import clock
from resources.errors import BacklineError
from resources.settings import Settings
from resources.store.backups import back_up
from resources.store.damage import BACKUP_BEGUN, BACKUP_FAILURE, BACKUPS_FOLDER
from resources.system.files import write_atomic

_PREFIX = "nightly"
_LOCK = "nightly-backup.lock"
_OWN_NAME = re.compile(rf"{_PREFIX}-\d{{8}}T\d{{6}}Z\.(db|dump)")


def back_up_and_prune(settings: Settings) -> tuple[Path, list[Path]]:
    """Return the new backup and those deleted. Nothing is deleted unless the new one is good."""
    url = settings.database_url.get_secret_value() if settings.database_url else None
    try:
        with FileLock(settings.home / _LOCK):
            (begun := settings.home / BACKUP_BEGUN).touch()
            try:
                new = back_up(settings.home, url, None, prefix=_PREFIX)
            except (BacklineError, OSError):
                begun.unlink(missing_ok=True)
                raise
    except (BacklineError, OSError) as error:
        raise BacklineError(report_failure(settings, str(error))) from None
    # Apart from the new one, which a clock that was put back would make look old.
    earlier = [path for path in (settings.home / BACKUPS_FOLDER).iterdir() if path != new]
    own = sorted((path for path in earlier if _OWN_NAME.fullmatch(path.name)), reverse=True)
    deleted = []
    for path in own[settings.backups_kept - 1 :]:
        with suppress(OSError):  # It is tried again the next night.
            path.unlink()
            deleted.append(path)
    return new, deleted


def clear_if_killed(home: Path) -> bool:
    """Return True, once, for a nightly backup that began and whose process has let go of it."""
    if (begun := home / BACKUP_BEGUN).exists():
        with suppress(Timeout, FileNotFoundError), FileLock(home / _LOCK, timeout=0):
            begun.unlink()
            return True
    return False


def report_failure(settings: Settings, cause: str) -> str:
    """Tell the webhook, the console and `doctor`, and return the message."""
    message = (
        f"The nightly backup failed, and the earlier ones are kept. {cause.rstrip('.')}. "
        "Once that is fixed, run `backline backup`."
    )
    with suppress(OSError):
        write_atomic(settings.home / BACKUP_FAILURE, message.encode(errors="replace"))
    name = f"backup-{clock.now():%Y%m%dT%H%M%S}"
    send_alert(settings, Alert(name, "nightly backup", "backup_failed", message))
    return message
