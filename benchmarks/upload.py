"""Peak memory of publishing a 2 GB video to the loopback Bilibili.

The publisher runs in a process of its own. The site hashes the chunks and keeps none of them.
Exits 1 when the target is missed, or when the site's hash is not the file's.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from resources.progress import ignore_progress
from resources.publishers.bilibili.publisher import Bilibili
from resources.publishers.publisher import Publication
from resources.settings import Settings
from tests.support.fakes.bilibili_server import BilibiliServer

SIZE_BYTES = 2 * 2**30
CHUNK_BYTES = 10 * 2**20
TARGET_MEGABYTES = 300


class Forgetful:
    def read(self) -> dict[str, Any]:
        return {}

    def write(self, entries: Mapping[str, Any]) -> None:
        pass


def publish(video: Path, url: str) -> None:
    settings = Settings(
        home=video.parent,
        bilibili_url=url,
        bilibili_cookies=str(video.with_name("cookies.json")),
        bilibili={"cover": video.with_name("cover.jpg")},
    )
    release = Publication(
        id="0",
        title="2 GB",
        streamer=None,
        streamed_at=None,
        sources=(),
        songs_only=video,
        tracks=(),
    )
    Bilibili(settings).publish(release, Forgetful(), ignore_progress)


def write_sparse(video: Path) -> None:
    """Each chunk starts with its offset, so one in the wrong place changes the hash."""
    with video.open("wb") as file:
        for offset in range(0, SIZE_BYTES, CHUNK_BYTES):
            file.seek(offset)
            file.write(str(offset).encode())
        file.truncate(SIZE_BYTES)


def measure() -> bool:
    with tempfile.TemporaryDirectory() as scratch, BilibiliServer() as site:
        site.chunk_size, site.keep_bytes = CHUNK_BYTES, False
        video = Path(scratch, "songs.mp4")
        write_sparse(video)
        video.with_name("cover.jpg").write_bytes(b"\xff\xd8")
        site.write_cookies(video.with_name("cookies.json"))
        # The user's own login and settings must play no part.
        env = {
            name: value for name, value in os.environ.items() if not name.startswith("BACKLINE_")
        }
        command = [sys.executable, "-m", "benchmarks.upload", "--publish", str(video), site.url]
        started = time.monotonic()
        process = subprocess.Popen(command, env=env | {"no_proxy": "127.0.0.1"})
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        if status:
            sys.exit(f"The publisher failed with wait status {status}")
        with video.open("rb") as file:
            same = hashlib.file_digest(file, "sha256").hexdigest() == site.uploads[0].sha256
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{site.writes['chunk']} chunks in {seconds:.1f} s; hashes {'agree' if same else 'DIFFER'}"
    )
    print(f"Peak memory {megabytes:.0f} MB, against a target of {TARGET_MEGABYTES} MB")
    return same and megabytes < TARGET_MEGABYTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", nargs=2, help=argparse.SUPPRESS)
    if arguments := parser.parse_args().publish:
        publish(Path(arguments[0]), arguments[1])
    else:
        sys.exit(0 if measure() else 1)


if __name__ == "__main__":
    main()
