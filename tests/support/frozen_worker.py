"""A process that holds a lease, and freezes with the write lock of a SQLite file."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

from resources import clock
from resources.home import open_home
from resources.store.tables import leases
from resources.system.processes import ProcessId


@contextmanager
def frozen_in_a_write(file, lease_seconds=0):
    with subprocess.Popen([sys.executable, __file__, file, str(lease_seconds)]) as worker:
        try:
            os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield worker
        finally:
            worker.kill()


def _freeze(file, lease_seconds):
    lease = {"run_id": "a run", "item_id": "none", "process": ProcessId.mine().model_dump()}
    with open_home().store.write() as tx:
        now = clock.now()
        times = {"claimed_at": now, "expires_at": now + timedelta(seconds=lease_seconds)}
        tx.execute(leases.insert(), lease | times)
    database = sqlite3.connect(file, 30)
    database.execute("BEGIN IMMEDIATE")
    signal.raise_signal(signal.SIGSTOP)


if __name__ == "__main__":
    _freeze(sys.argv[1], float(sys.argv[2]))
