"""A really full disk: a small tmpfs, in a mount namespace of the test's own."""

import json
import shutil
import subprocess
from collections import Counter

import pytest

from tests.support.driver import COMMAND, eventually, lines_in, verses


@pytest.fixture
def small_disk(tmp_path):
    """Yields the disk's folder, and a command prefix that sees it."""
    folder = tmp_path / "home"
    folder.mkdir()
    mount = f"mount -t tmpfs -o size=40m small '{folder}' && echo mounted && exec cat"
    if not shutil.which("unshare"):
        pytest.skip("mount namespaces need Linux's unshare")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        yield (
            folder,
            ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"],
        )


def test_a_disk_that_fills_up_gives_a_clear_error_and_loses_no_answer(backline, model, small_disk):
    folder, inside = small_disk
    lines = verses(80)

    def start(*arguments):
        command = [*inside, COMMAND, *map(str, arguments), "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    model.hold(lambda request: request.number > 4)
    worker = start("song", backline.write(lines))
    eventually(lambda: len(model.requests) == 4 + 16)
    subprocess.run([*inside, "cp", "/dev/zero", folder / "filler"], capture_output=True)
    model.released.set()
    out, err = worker.communicate(timeout=120)

    song = json.loads(out)
    assert (worker.returncode, song["reason"]) == (1, "disk_full")
    assert "is full" in song["message"]
    assert "Traceback" not in err
    assert sorted(model.asked) == lines_in(song, "succeeded")

    refused = start("retry", song["id"])
    assert "is full" in refused.communicate(timeout=120)[1]
    subprocess.run([*inside, "rm", folder / "filler"], check=True)
    assert (
        json.loads(start("retry", song["id"]).communicate(timeout=120)[0])["state"] == "succeeded"
    )
    assert Counter(model.asked) == Counter([*lines, None])
