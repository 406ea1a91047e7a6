"""A harness for the Bilibili publisher: a release, an in-memory log, and a retry loop."""

import json
import random
from datetime import timedelta

import pytest

from resources import clock
from resources.errors import NotYet, WorkError
from resources.progress import ignore_progress
from resources.publishers.bilibili.publisher import Bilibili
from resources.publishers.publisher import Publication, PublishedSong
from resources.settings import Settings

STEPS = ("publish", "comment", "a", "b")


class Killed(BaseException):
    pass


class MemoryJournal:
    """While `dies()` holds, a write is lost and ends the step, as in a process that is killed."""

    def __init__(self):
        self.versions = ["{}"]
        self.dies = lambda: False

    def read(self):
        return json.loads(self.versions[-1])

    def write(self, entries):
        if self.dies():
            raise Killed
        self.versions.append(json.dumps(entries))


class Rig:
    def __init__(self, site, folder, later):
        self.site, self.folder, self.later = site, folder, later
        self.journal = MemoryJournal()
        self.on_progress = ignore_progress
        self.waits = []
        self.cookies = site.write_cookies(folder / "cookies.json")
        (folder / "cover.jpg").write_bytes(b"\xff\xd8 a picture")
        self.table = {"cover": "cover.jpg", "collection_a": "Streams", "collection_b": "Songs"}
        self.release = Publication(
            id="stream-1",
            title="Evening karaoke",
            streamer="Mika",
            room="4242",
            streamed_at=clock.now() - timedelta(hours=6),
            sources=(),
            songs_only=folder,
            tracks=(),
        )
        self.cut(["ふるさと", "茉莉花", "Rock & roll"])
        site.add_collection("Streams")
        site.add_collection("Songs")
        self.full = site.add_archive("【录播】Evening Karaoke")

    def cut(self, titles):
        def file(name, size):
            (self.folder / name).write_bytes(random.Random(f"{name}{titles}").randbytes(size))
            return self.folder / name

        tracks = tuple(
            PublishedSong(
                number=index + 1,
                name=str(index),
                title=title or "Untitled",
                is_named=bool(title),
                artist=None if index else "岡野貞一",
                clip=file(f"{index}.mp4", 1000),
                at_ms=index * 1_800_000,
                in_stream_ms=index * 2_000_000,
                end_in_stream_ms=index * 2_000_000 + 200_000,
            )
            for index, title in enumerate(titles)
        )
        self.change(tracks=tracks, songs_only=file("songs.mp4", 300_000))

    def change(self, **fields):
        self.release = self.release.model_copy(update=fields)

    @property
    def publisher(self):
        settings = Settings(
            home=self.folder,
            start_folder=self.folder,
            bilibili_url=self.site.url,
            bilibili_cookies="cookies.json",
            bilibili=self.table,
            retry_seconds=0,
        )
        return Bilibili(settings)

    @property
    def videos(self):
        """The archives that were submitted."""
        return [archive for archive in self.site.archives if archive.fields]

    def answer(self):
        self.change(answers=self.release.answers + 1)

    def call(self, step):
        if step in ("a", "b"):
            return self.publisher.collect(step, self.release, self.journal, self.on_progress)
        return getattr(self.publisher, step)(self.release, self.journal, self.on_progress)

    def finish(self, *steps):
        """Call each step until it ends, putting the clock forward by every wait.

        A failure that needs a person is answered, so the next call is their retry.
        """
        return [self._finish(step) for step in steps or STEPS][-1]

    def failure(self, *steps):
        with pytest.raises(WorkError) as raised:
            self.finish(*steps)
        return raised.value

    def _finish(self, step):
        while len(self.waits) < 200:
            try:
                return self.call(step)
            except NotYet as waiting:
                self.waits.append(waiting.wait)
                self.later(seconds=waiting.wait)
            except WorkError as error:
                if not error.retryable:
                    self.answer()
                raise
        pytest.fail(f"{step} waits for ever")
