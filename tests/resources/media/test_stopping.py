import errno
import os
import signal

import psutil
import pytest

from resources import progress
from resources.errors import WorkError
from resources.media.containers import atomic_output, probe
from resources.media.cutting import cut, join
from resources.media.ffmpeg import run_ffmpeg
from resources.media.sound import extract_sound
from resources.media.tagging import tag

ENDLESS = ["-re", "-f", "lavfi", "-i", "anullsrc", "-f", "null", "-"]


class Stop(Exception):
    pass


def running_ffmpegs():
    return [child for child in psutil.Process().children() if "ffmpeg" in child.name()]


@pytest.mark.parametrize("work", [extract_sound, join, cut, tag])
def test_stopped_work_leaves_no_process_and_no_file(flv, tmp_path, monkeypatch, work):
    monkeypatch.setattr(progress, "_EVERY_SECONDS", 0)
    recording, folder = probe(flv), tmp_path / "out"
    arguments = {
        extract_sound: (recording, folder / "sound"),
        join: ([flv, flv], folder / "stream"),
        cut: (recording, 1000, 9000, folder / "clip"),
        tag: (cut(recording, 0, 2000, tmp_path / "clip"), folder / "tagged.mp4", {}, None),
    }

    def stop_midway(share):
        if running_ffmpegs() or (folder.exists() and share > 0.6):
            raise Stop

    with pytest.raises(Stop):
        work(*arguments[work], on_progress=stop_midway)
    assert not running_ffmpegs()
    assert not list(folder.iterdir())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_an_ffmpeg_that_is_killed_may_be_tried_again(tmp_path, either_ffmpeg, number):
    def kill_once_it_works(share):
        for process in running_ffmpegs() if share else ():
            process.send_signal(number)

    with pytest.raises(WorkError, match=r"stream\.flv") as caught:
        run_ffmpeg(ENDLESS, tmp_path / "stream.flv", 60, kill_once_it_works)
    assert caught.value.retryable


def test_a_failure_gives_ffmpegs_cause(tmp_path):
    with pytest.raises(WorkError, match=r"stream\.flv: .*not found") as caught:
        run_ffmpeg(["-no-such-option"], tmp_path / "stream.flv")
    assert not caught.value.retryable


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="there is no /dev/full")
def test_a_disk_that_fills_under_ffmpeg_is_named(tmp_path, either_ffmpeg):
    with pytest.raises(WorkError) as caught, atomic_output(tmp_path / "clip.mp4"):
        run_ffmpeg(["-f", "lavfi", "-i", "sine=d=1", "-f", "wav", "/dev/full"], tmp_path)
    assert (caught.value.reason, caught.value.retryable) == ("disk_full", False)


def test_a_full_disk_leaves_the_old_file(flv, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (old := tmp_path / "clip.mp4").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(WorkError, match=r"too full for .*clip\.mp4"):
        cut(probe(flv), 0, 2000, tmp_path / "clip")
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"
