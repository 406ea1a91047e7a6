"""A named pipe that gathers every report written to one path.

A file would keep only the last of several pytest calls, and the code under test could swap it
for a link to a secret. The pipe is opened before that code starts, and never again.
"""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 64 * 2**20


@contextmanager
def gathering(path: Path) -> Iterator[bytearray]:
    """Yield a buffer that holds, once the block ends, what was written to `path` during it."""
    gathered = bytearray()
    over = threading.Event()
    os.mkfifo(path)
    # Open for writing too, so that a writer's leaving is not the end of the file.
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def take() -> bool:
        try:
            chunk = os.read(pipe, 2**20)
        except BlockingIOError:
            return False
        gathered.extend(chunk[: MAX_BYTES - len(gathered)])
        return bool(chunk) and len(gathered) < MAX_BYTES

    def drain() -> None:
        readable = select.poll()
        readable.register(pipe, select.POLLIN)
        while not over.is_set():
            readable.poll(50)
            take()
        while take():
            pass

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    try:
        yield gathered
    finally:
        over.set()
        reader.join()
        os.close(pipe)
