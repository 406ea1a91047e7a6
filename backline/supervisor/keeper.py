"""The keeper: the process that holds the public port and the live release.

It outlives the supervisor that started it. Supervisors call its `LiveRelease` over loopback, with
a key that only the home's owner can read.
"""

import os
import secrets
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.managers import BaseManager
from pathlib import Path
from threading import Thread
from typing import cast

from filelock import FileLock, Timeout

from backline.server.ports import LOOPBACK
from backline.supervisor.live import LiveRelease
from backline.supervisor.releases import POLL_SECONDS, open_in_use, wait_for_orphans
from resources.errors import BacklineError
from resources.frozen import Frozen
from resources.system.files import write_or_explain
from resources.system.interrupts import catching_interrupts
from resources.system.processes import ProcessId

# Long enough for the requests in flight, and then for the release to end its work.
STOP_SECONDS = 30
_RECORD = "keeper.json"


class KeeperRecord(Frozen):
    process: ProcessId
    port: int
    key: str


class KeeperManager(BaseManager):
    """Carries the calls between a supervisor and the keeper."""


def find_keeper(folder: Path) -> KeeperRecord | None:
    """Return the record of the keeper that runs on a home's `releases/`, if one does."""
    try:
        record = KeeperRecord.model_validate_json((folder / _RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if record.process.is_running() else None


def main(folder: Path) -> None:
    """Start a keeper in the background, unless one runs.

    The standard error closes when it is ready. Anything written there says why it is not.
    """
    if os.fork():
        os._exit(0)
    lock, deadline = FileLock(folder / "keeper.lock"), time.monotonic() + STOP_SECONDS
    while not lock.is_locked:  # The last keeper may still be starting or stopping.
        with suppress(Timeout):
            lock.acquire(timeout=POLL_SECONDS)
        if find_keeper(folder):
            return
        if time.monotonic() > deadline:
            sys.exit(f"Another process holds {lock.lock_file}.")
    try:
        _keep(folder)
    except (BacklineError, OSError) as error:
        sys.exit(str(error))


def _keep(folder: Path) -> None:
    with catching_interrupts() as stopping:

        def check_stopping() -> None:
            if stopping.is_set():
                raise ConnectionAbortedError("The keeper is stopping.")

        wait_for_orphans(in_use := open_in_use(folder / "live-in-use"), check_stopping)
        with closing(LiveRelease(in_use, check_stopping)) as live, _serving(live, folder) as record:
            with (folder / "keeper.log").open("wb") as log:
                os.dup2(log.fileno(), sys.stderr.fileno())
            # Without its record, as in a home that was deleted, nobody could stop it.
            while not stopping.wait(POLL_SECONDS) and record.exists():
                try:
                    live.keep_alive()
                except Exception:  # Not even a bug may take the service down.
                    with suppress(OSError):
                        traceback.print_exc()
                    stopping.wait(STOP_SECONDS)


@contextmanager
def _serving(live: LiveRelease, folder: Path) -> Iterator[Path]:
    key, path = secrets.token_hex(), folder / _RECORD
    KeeperManager.register("live", lambda: live)
    server = KeeperManager((LOOPBACK, 0), key.encode()).get_server()
    Thread(target=server.serve_forever, daemon=True).start()
    _host, port = cast(tuple[str, int], server.address)
    record = KeeperRecord(process=ProcessId.mine(), port=port, key=key)
    write_or_explain(path, record.model_dump_json().encode(), private=True)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
