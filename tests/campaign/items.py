"""A tiny item of each kind: how it is given, and what its outside world must hold in the end."""

import csv
import os
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from pipelines.agent_org import commands as tasks
from pipelines.agent_org.request import TaskRequest
from pipelines.deploys import commands as deploys
from pipelines.song_analysis import submission as songs
from pipelines.stream_clips import commands as streams
from pipelines.stream_clips import lifecycle
from pipelines.stream_clips.records import FoundSong
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import (
    STREAM,
    STREAM_STEP,
    StepName,
    StreamState,
    StreamStepState,
)
from resources.store.machines import move
from tests.support.driver import Backline, eventually, verses
from tests.support.fakes import scripted_agents
from tests.support.fakes.bilibili_server import WRITES, BilibiliServer
from tests.support.fakes.model_server import KEY, ModelServer, Response, translated
from tests.support.postgres import free_port
from tests.support.recordings import ffmpeg, frames_with_text, make_recording, record_sound
from tests.support.repositories import git, make_repository
from tests.support.shared_data import shared_data
from tests.support.supervised_site import Site


class Subject:
    """`spoil(name)` gives the fault of that name if the next request is to meet it."""

    end = ""
    # Whether its steps wait on the clock, which can then be put forward while nothing runs.
    can_skip_waits = True

    def __init__(self, folder, variant, closing, spoil):
        self.folder, self.variant = folder, variant
        self._closing, self._spoil = closing, spoil
        self.paid = Counter()
        self.is_given = False

    def give(self, home, stack):
        raise NotImplementedError

    def notice(self, home, state):
        """Called at each tick."""

    def complaints(self, item):
        """What is wrong outside the store, once the item has ended as it should."""
        raise NotImplementedError

    def repeats(self):
        """What was published more than once, however the item ended."""
        return ()

    def is_rightly_in_doubt(self, item):
        """Whether it asks a person something that no waiting could answer."""
        return False

    def _serve_model(self, question_of, cast=lambda server: None):
        server = self._closing.enter_context(ModelServer())
        cast(server)
        answer = server.script

        def script(request):
            if self._spoil("dropped"):
                return Response(drop=True)
            self.paid[question_of(request)] += 1
            return Response(drop=True) if self._spoil("lost") else answer(request)

        server.script = script
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY, BACKLINE_MODEL="test")
        return server


class Song(Subject):
    end = "succeeded"
    _LINES = verses(6)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.model = self._serve_model(lambda request: request.line)

    def give(self, home, stack):
        songs.submit_dropped_file(home, Backline(self.folder).write(self._LINES))
        self.is_given = True

    def complaints(self, item):
        if [line["translation"] for line in item["lines"]] != list(map(translated, self._LINES)):
            yield "a line lacks its answer"


class CodingTask(Subject):
    end = "done"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._serve_model(scripted_agents.schema_name, scripted_agents.ScriptedAgents)
        self._repo = make_repository(self.folder / "repo", scripted_agents.FILES)

    def give(self, home, stack):
        request = TaskRequest(
            goal=scripted_agents.GOAL, repo=self._repo, test=scripted_agents.TESTS, merge=True
        )
        tasks.submit(home, request)
        self.is_given = True

    def complaints(self, item):
        if (self._repo / "pages.py").read_text() != scripted_agents.FIX["content"]:
            yield "the fix is not in the checkout"
        if changed := git(self._repo, "status", "--porcelain"):
            yield f"the checkout is left changed: {changed}"

    def repeats(self):
        if len(moves := git(self._repo, "reflog", "main").splitlines()) > 2:
            yield f"main moved {len(moves) - 1} times"


class Stream(Subject):
    end = "collection_synced"
    _DURATION_MS = 7000
    _SONGS = tuple(
        FoundSong(start_ms=at, end_ms=at + 2000, confidence=1, title=title, asked=True)
        for at, title in ((0, "First"), (4000, "Second"))
    )

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._site = site = self._closing.enter_context(BilibiliServer())
        site.chunk_size, site.review_polls = 2**22, 0
        site.add_collection("Streams")
        site.add_collection("Songs")
        self._full = site.add_archive("【录播】歌回", datetime(2026, 12, 24, 16, tzinfo=UTC))
        site.before = lambda name: "drop" if name in WRITES and self._spoil("dropped") else None
        site.after_write = lambda name: "drop" if self._spoil("lost") else None
        os.environ.update(
            BACKLINE_BILIBILI_URL=site.url,
            BACKLINE_BILIBILI_COOKIES=str(site.write_cookies(self.folder / "cookies.json")),
            BACKLINE_BILIBILI='{"collection_a": "Streams", "collection_b": "Songs"}',
        )

    def give(self, home, stack):
        """As detection would leave it."""
        (folder := self.folder / "123-Miku").mkdir()
        recording = make_recording(folder / "录制-123-20261224-210000-001-歌回.flv", 7)
        self._give_detected(home, StreamRequest(path=[recording], publish=self.variant))

    def _give_detected(self, home, request):
        item = streams.submit(home, request)
        with home.store.write() as tx:
            for name in (StepName.INGEST, StepName.TRANSCRIBE, StepName.SONG_DETECT):
                move(
                    tx,
                    STREAM_STEP,
                    lifecycle.step_id(item.id, name),
                    StreamStepState.PENDING,
                    StreamStepState.RUNNING,
                )
                move(
                    tx,
                    STREAM_STEP,
                    lifecycle.step_id(item.id, name),
                    StreamStepState.RUNNING,
                    StreamStepState.SUCCEEDED,
                )
            move(tx, STREAM, item.id, StreamState.CREATED, StreamState.RUNNING)
            move(tx, STREAM, item.id, StreamState.RUNNING, StreamState.SONGS_DETECTED)
            lifecycle.save(tx, item.id, songs=self._SONGS, duration_ms=self._DURATION_MS)
        self.is_given = True

    def complaints(self, item):
        if unfinished := [step["name"] for step in item["steps"] if step["state"] != "succeeded"]:
            yield f"steps have not succeeded: {unfinished}"
        elif self.variant == "folder":
            if len(files := list(Path(item["files"]["library"]).glob("[!.]*"))) != 5:
                yield f"the library holds {files}"
        elif set((counts := self._published()).values()) != {1} or not self._site.pinned:
            yield f"the site holds {counts}, and pins {self._site.pinned}"
        elif self._videos[0].parts[0].content != Path(item["files"]["songs_only"]).read_bytes():
            yield "the published video is not the one that was cut"

    def repeats(self):
        yield from (f"{n} of {what}" for what, n in self._published().items() if n > 1)
        for playlist in (self.folder / "home" / "library").rglob("*.m3u*"):
            if playlist.read_text().count("#EXTINF") > 1:
                yield f"{playlist.name} lists it again"

    def is_rightly_in_doubt(self, item):
        """A write was begun, and the site really does not have it."""
        doubted = [step["name"] for step in item["steps"] if step["reason"] == "unclear_result"]
        return any(self._published()[step] == 0 for step in doubted)

    @property
    def _videos(self):
        return [archive for archive in self._site.archives if archive.fields]

    def _published(self):
        """How many things each step has put on the site."""
        site = self._site
        return {
            StepName.PUBLISH: len(self._videos),
            StepName.COMMENT: len(site.comments),
            StepName.COLLECTION_A: len(site.episodes("Streams")),
            StepName.COLLECTION_B: len(site.episodes("Songs")),
        }


class SubtitledStream(Stream):
    """Three sung lines of a public song, which are translated, aligned and burnt in."""

    _DURATION_MS = 8000
    _SONGS = (FoundSong(start_ms=0, end_ms=8000, confidence=1, title="Lobster", asked=True),)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._serve_model(lambda request: request.line)
        with shared_data("data/audio/song/furry_old_lobster.lines.csv").open() as file:
            rows = list(csv.DictReader(file))[:3]
        self._lines, self._since = [row["lyrics_line"] for row in rows], rows[0]["start_time"]

    def give(self, home, stack):
        song, sound = shared_data("data/audio/song/furry_old_lobster.mp3"), self.folder / "a.wav"
        ffmpeg("-ss", str(float(self._since) - 1), "-i", song, "-t", "8", sound)
        (lyrics := self.folder / "Lobster.txt").write_text("\n".join(self._lines))
        recording = record_sound(self.folder / "concert.mp4", sound)
        self._give_detected(home, StreamRequest(path=[recording], songbook=lyrics, burn=True))

    def complaints(self, item):
        library, (song,) = Path(item["files"]["library"]), item["songs"]
        if len(files := list(library.glob("[!.]*"))) != 7:
            yield f"the library holds {files}"
        for format, path in song["subtitles"].items():
            text = (library / Path(path).name).read_text()
            if not all(translated(line)[1:] in text for line in self._lines):
                yield f"the {format} file lacks a translation"
        for video in library.glob("*.mp4"):
            if not (song["burnt"] and frames_with_text(video)):
                yield f"nothing is burnt into {video.name}"


class Deploy(Subject):
    """A good release, one that fails its canary (`forgets`), or one that `sickens` when live."""

    can_skip_waits = False

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.end = "finalized" if self.variant == "good" else "rolled_back"
        self._site = site = Site(None, self.folder)
        site.port = free_port()
        # A sick release that is started again is only given up when its time to start is over.
        sick = {"window_seconds": 3600, "start_seconds": 8} if self.variant == "sickens" else {}
        site.configure(port=site.port, **sick)

    def give(self, home, stack):
        stack.start("supervisor", self._site.config)

    def notice(self, home, state):
        if state == "monitoring" and self.variant == "sickens":
            self._site.flag("v2-sickens")
        if not self.is_given and "Supervising" in self._said():
            self._site.release("v2 forgets" if self.variant == "forgets" else "v2")
            deploys.stage(home, "main")
            self.is_given = True

    def complaints(self, item):
        site, is_good = self._site, self.variant == "good"
        if (served := self._served()) != ("v2" if is_good else "v1"):
            yield f"the port answers {served}"
        if self._reverts() != (not is_good):
            yield f"main has {self._reverts()} reverts"
        eventually(lambda: len(site.processes()) == 1)

    def repeats(self):
        if self._reverts() > 1:
            yield f"{self._reverts()} reverts"

    def _served(self):
        def answer():
            try:
                return self._site.get()
            except ConnectionError:  # The last fault may have killed the supervisor.
                return None

        return eventually(answer)

    def _reverts(self):
        return git(self._site.repo, "log", "--format=%s").count("Revert")

    def _said(self):
        log = self.folder / "supervisor.log"
        return log.read_text() if log.exists() else ""


SUBJECTS = {
    "song": Song,
    "stream": Stream,
    "task": CodingTask,
    "deploy": Deploy,
    "subtitles": SubtitledStream,
}
