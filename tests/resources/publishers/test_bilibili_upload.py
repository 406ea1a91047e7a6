import subprocess
import threading
from itertools import count

import imageio_ffmpeg
import pytest

from tests.support.fakes.bilibili_rig import Killed
from tests.support.fakes.bilibili_site import Refusal


def test_what_is_posted_is_what_the_preview_showed(rig, site):
    rig.cookies.unlink()
    preview = rig.publisher.preview(rig.release)
    assert rig.publisher.has("a", rig.release) and not site.requests
    site.write_cookies(rig.cookies)
    rig.finish()
    (video,) = rig.videos
    assert video.fields == preview["fields"] | {
        "cover": site.covers[0],
        "videos": video.fields["videos"],
    }
    assert [part.title for part in video.parts] == [part["title"] for part in preview["parts"]]
    assert video.parts[0].content == rig.release.songs_only.read_bytes()
    set_list = "00:00 ふるさと / 岡野貞一\n30:00 茉莉花\n1:00:00 Rock & roll"
    assert [site.pinned[video.aid].message] == preview["comments"] == [set_list]


def test_cookies_alone_are_enough_and_the_cover_is_a_frame(rig, site):
    source = ["-f", "lavfi", "-i", "testsrc=d=1:s=160x90", "-f", "lavfi", "-i", "sine=d=1"]
    clip = ["-pix_fmt", "yuv420p", "-y", rig.release.tracks[0].clip]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *source, *clip], check=True)
    rig.table = {}
    rig.finish("publish", "comment")
    assert len(site.covers) == len(site.pinned) == 1
    assert not rig.publisher.has("b", rig.release)


def test_parts_are_paced_and_a_finished_one_is_never_sent_again(rig, site):
    preuploads = count(1)

    def throttle_the_third(name):
        if name == "preupload" and next(preuploads) == 3:
            raise Refusal(601, status=406)

    rig.table |= {"parts": True, "part_pause_seconds": 500}
    site.before = throttle_the_third
    assert rig.failure("publish").reason == "throttled"
    assert rig.waits == pytest.approx([500, 500], abs=60)
    rig.finish("publish", "comment")
    clips = [track.clip.read_bytes() for track in rig.release.tracks]
    assert [part.content for part in rig.videos[0].parts] == clips
    assert site.writes["chunk"] == len(site.uploads) == 3
    assert site.comments[0].message.splitlines()[1:] == ["2#00:00 茉莉花", "3#00:00 Rock & roll"]


def test_two_equal_clips_are_two_parts(rig):
    rig.table |= {"parts": True, "part_pause_seconds": 0}
    rig.change(tracks=rig.release.tracks[:1] * 2)
    rig.finish("publish")
    assert len({part.filename for part in rig.videos[0].parts}) == 2


def test_chunks_go_in_parallel(rig, site):
    together, chunks = threading.Barrier(3), count()
    site.before = lambda name: name == "chunk" and next(chunks) < 3 and together.wait(30)
    rig.call("publish")
    assert not together.broken


def test_only_the_chunk_that_failed_is_sent_again(rig, site):
    site.refuse("chunk", None, status=502, times=2)
    rig.call("publish")
    assert (site.requests.count("chunk"), site.writes["chunk"]) == (7, 5)


def test_an_interrupted_upload_resumes_from_the_chunks_that_arrived(rig, site):
    site.before = lambda name: "drop" if name == "chunk" and site.writes["chunk"] >= 2 else None
    assert rig.failure("publish").reason == "upload_interrupted"
    arrived, site.before = rig.journal.read()["transfer"]["arrived"], lambda name: None
    rig.call("publish")
    # Only these are counted: a request that was in flight at the failure may still land.
    (upload,) = site.uploads
    assert arrived and all(upload.received.count(index) == 1 for index in arrived)
    assert upload.content == rig.release.songs_only.read_bytes()


@pytest.mark.parametrize(("status", "failures"), [(403, 1), (502, 3)])
def test_an_upload_that_cannot_resume_is_restarted(rig, site, status, failures):
    def refuse_the_first_upload(name):
        if name == "chunk" and len(site.uploads) == 1:
            raise Refusal(None, status=status)

    site.before = refuse_the_first_upload
    for _ in range(failures):
        error = rig.failure("publish")
        assert error.retryable and site.uploads[0].auth not in str(error)
    rig.call("publish")
    assert rig.videos[0].parts == site.uploads[1:]


@pytest.mark.parametrize("stuck_at", ["nav", "chunk", "submit"])
def test_the_progress_callback_runs_during_a_request_and_can_abort_it(rig, site, stuck_at):
    stuck, released = threading.Event(), threading.Event()

    def hang(name):
        if name == stuck_at:
            stuck.set()
            released.wait()

    def on_progress(_):
        if stuck.is_set():
            raise Killed

    site.before, rig.on_progress = hang, on_progress
    try:
        with pytest.raises(Killed):
            rig.call("publish")
    finally:
        released.set()


def test_progress_only_rises_and_ends_at_one(rig):
    shares = []
    rig.table |= {"parts": True, "part_pause_seconds": 0}
    rig.on_progress = shares.append
    rig.call("publish")
    assert shares == sorted(shares) and {0, 1 / 3, 1} <= set(shares)


@pytest.mark.parametrize(
    "answers",
    [{"chunk_size": 1}, {"init": lambda *_: {"OK": 1, "upload_id": "x" * 1_000_000}}],
    ids=["chunks", "id"],
)
def test_an_upload_with_boundless_terms_is_neither_stored_nor_begun(rig, site, answers):
    vars(site).update(answers)

    assert rig.failure("publish").reason == "site_trouble"
    assert "chunk" not in site.requests
    assert max(map(len, rig.journal.versions)) < 10_000
