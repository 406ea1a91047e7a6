"""A private video, through Bilibili. The video stays in the account."""

import uuid
from contextlib import suppress

import pytest

from resources import clock
from resources.progress import ignore_progress
from resources.publishers.bilibili import archives
from resources.publishers.bilibili.api import Api, Connection, Declined, read_cookies
from resources.publishers.bilibili.publisher import Bilibili
from resources.publishers.publisher import Publication
from resources.settings import load_settings
from tests.support.driver import eventually
from tests.support.fakes.bilibili_rig import MemoryJournal
from tests.support.recordings import make_recording


@pytest.mark.timeout(2400)
def test_a_private_video_is_posted_once_and_passes_review(bilibili, tmp_path):
    title = f"Backline test {uuid.uuid4().hex[:8]}"  # The site refuses a repeated title.
    settings = load_settings({"bilibili": {"private": True, "title": title}})
    video = make_recording(tmp_path / "test.mp4", 15, size="640x360")
    release = Publication(
        id="stream-test",
        title=title,
        streamer="Backline",
        streamed_at=clock.now(),
        sources=(),
        songs_only=video,
        tracks=(),
    )
    journal = MemoryJournal()

    first, again = (Bilibili(settings).publish(release, journal, ignore_progress) for _ in range(2))

    assert again.bvid == first.bvid
    with Connection(ignore_progress) as connection:
        api = Api(connection, read_cookies(settings), settings.bilibili_url)

        def after_review():
            with suppress(Declined):  # It is not listed at once.
                archive = archives.details_of(api, first.bvid).archive
                if archive.state in (0, archives.PRIVATE, *archives.FAILED):
                    return archive
            return None

        archive = eventually(after_review, 1800, every=bilibili)
    assert (archive.title, archive.state) == (title, archives.PRIVATE), archive
