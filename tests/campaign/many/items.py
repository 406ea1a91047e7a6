"""The items: how each is given and approved, and what the world must hold of it."""

import csv
from functools import cached_property
from pathlib import Path

from pipelines.agent_org import commands as tasks
from pipelines.agent_org.lifecycle import PLAN_REVIEW
from pipelines.agent_org.request import TaskRequest
from pipelines.core import commands
from pipelines.core.kind import Item, RetryRequest
from pipelines.deploys import commands as deploys
from pipelines.deploys.kind import DEPLOYS
from pipelines.song_analysis import commands as song_commands
from pipelines.song_analysis import submission as songs
from pipelines.song_analysis.item_requests import CorrectRequest
from pipelines.song_analysis.request import SongRequest
from pipelines.stream_clips import commands as streams
from pipelines.stream_clips import review
from pipelines.stream_clips.records import Stream as StoredStream
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import StepName
from tests.support.driver import Backline, verses
from tests.support.fakes import scripted_agents
from tests.support.fakes.model_server import translated
from tests.support.postgres import free_port
from tests.support.recordings import ffmpeg, frames_with_text, record_sound
from tests.support.repositories import git, make_repository
from tests.support.shared_data import shared_data
from tests.support.supervised_site import Site


class Materials:
    """What the items of a trial share: the home, the servers, a service and 8 s of singing."""

    def __init__(self, folder, home, remotes):
        self.folder, self.home, self.remotes = folder, home, remotes
        self.service = Site(None, folder)
        self.service.port = free_port()
        self.service.configure(
            port=self.service.port, window_seconds=10, sample_seconds=0.5, start_seconds=30
        )
        with shared_data("data/audio/song/furry_old_lobster.lines.csv").open() as file:
            rows = list(csv.DictReader(file))[:3]
        self.sung = [row["lyrics_line"] for row in rows]
        self.lyrics, self.sound = folder / "Lobster.txt", folder / "lobster.wav"
        self.lyrics.write_text("\n".join(self.sung))
        song, since = shared_data("data/audio/song/furry_old_lobster.mp3"), rows[0]["start_time"]
        ffmpeg("-ss", str(float(since) - 1), "-i", song, "-t", "8", self.sound)
        self.recording = record_sound(folder / "concert.mp4", self.sound)


class Subject:
    """One item. Its `mark` is in every request and post that is made for it."""

    variants = ()
    end = ""
    # The reason with which it waits for an approval.
    asks = None

    def __init__(self, materials, mark, variant):
        self.materials, self.home = materials, materials.home
        self.mark, self.variant = mark, variant
        self.item = None
        self.is_approved = False
        # The id of the last event when a person canceled it, until a person retries it.
        self.canceled_at = None
        # How often it was given anew, after a delete.
        self.lives = 1

    def __str__(self):
        return f"{self.item.id} ({self.variant}, {self.mark})"

    @property
    def paid(self):
        return self.materials.remotes.paid[self.mark]

    def submit(self):
        """Give it, or give it again."""
        raise NotImplementedError

    def complaints(self, item):
        """What is wrong outside the store, once it has ended as it should."""
        raise NotImplementedError

    def undone(self, item):
        """The decisions of a person that it no longer shows."""
        return ()

    def unapproved(self):
        """What was done for it that only an approval allows."""
        return ()

    def repeats(self):
        """What was published more than once."""
        return ()

    def is_rightly_in_doubt(self, item):
        return False


class Song(Subject):
    variants = ("aligned", *["lines"] * 15)
    end = "succeeded"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.corrections = {}
        self._lines = verses(6, self.mark) if self.variant == "lines" else self.materials.sung

    def submit(self):
        materials = self.materials
        if self.variant == "aligned":
            options = {"audio": materials.sound, "align": True, "instructions": self.mark}
            path = materials.lyrics
        else:
            options, path = {}, Backline(materials.folder).write(self._lines, f"{self.mark}.lrc")
        self.item = songs.submit(self.home, SongRequest(path=path, **{"from": "en"}, **options))

    def correct(self, dice):
        line, text = dice.randint(1, len(self._lines)), f"Typed {dice.getrandbits(32)}"
        song_commands.correct(
            self.home, CorrectRequest(id=self.item.id, line=line, translation=text)
        )
        self.corrections[line] = text

    def complaints(self, item):
        wanted = (self.corrections.get(n, translated(t)) for n, t in enumerate(self._lines, 1))
        if [line["translation"] for line in item["lines"]] != list(wanted):
            yield "a line lacks its answer"
        if self.variant == "aligned" and "lrc" not in item["files"]:
            yield "its lines have no times"

    def undone(self, item):
        files = (Path(path) for path in item["files"].values() if path.endswith((".json", ".md")))
        texts = {"the store": str(item["lines"])} | {path.name: path.read_text() for path in files}
        for line, typed in self.corrections.items():
            if lacking := [name for name, text in texts.items() if typed not in text]:
                yield f"the correction of line {line} is not in {lacking}"


class Task(Subject):
    variants = ("merged", "plan approved")
    end = "done"
    asks = PLAN_REVIEW

    @cached_property
    def _repo(self):
        return make_repository(self.materials.folder / self.mark, scripted_agents.FILES)

    def submit(self):
        request = TaskRequest(
            goal=f"{scripted_agents.GOAL} ({self.mark})",
            repo=self._repo,
            test=scripted_agents.TESTS,
            base=git(self._repo, "rev-list", "--max-parents=0", "main"),
            merge=True,
            review_plan=self.variant == "plan approved",
        )
        self.item = tasks.submit(self.home, request)

    def approve(self):
        commands.retry(self.home, self.item, RetryRequest())

    def complaints(self, item):
        if (self._repo / "pages.py").read_text() != scripted_agents.FIX["content"]:
            yield "the fix is not in the checkout"
        if changed := git(self._repo, "status", "--porcelain"):
            yield f"the checkout is left changed: {changed}"
        if not self.paid["Review"]:
            yield "the Reviewer was never asked"

    def unapproved(self):
        if self.variant == "plan approved" and "Handover" in self.paid:
            yield "the Coder was asked"

    def repeats(self):
        if len(moves := git(self._repo, "reflog", "main").splitlines()) > 2:
            yield f"main moved {len(moves) - 1} times"


class Stream(Subject):
    """It is too short for a song to be found, so a person enters the songs at the review."""

    variants = ("bilibili", "subtitles", "bilibili, edited first", "bilibili", "folder")
    end = "collection_synced"
    asks = "review"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._site = self.materials.remotes.site
        self._library = self.materials.folder / f"{self.mark}-library"
        self._is_posted = self.variant.startswith("bilibili")
        self._full = self._site.add_archive("A whole stream") if self._is_posted else None
        self.wants_edit = self.variant.endswith("edited first")
        self._cuts = [
            review.Cut(start_ms=at, end_ms=at + 2000, title=f"Approved {self.mark} {at}")
            for at in (0, 4000)
        ]
        if self.variant == "subtitles":
            self._cuts = [review.Cut(start_ms=0, end_ms=7800, title="Lobster")]

    def submit(self):
        if not (path := self.materials.folder / f"{self.mark}.mp4").exists():
            ffmpeg("-i", self.materials.recording, "-c", "copy", "-metadata", f"title={path}", path)
        options = {"out": self._library}
        if self._is_posted:
            options = {"publish": "bilibili", "full_video": self._full.bvid}
        elif self.variant == "subtitles":
            options |= {"songbook": self.materials.lyrics, "burn": True}
        request = StreamRequest(
            path=[path], streamer=self.mark, review=True, language="en", **options
        )
        self.item = streams.submit(self.home, request)

    def edit(self):
        """Enter a song and submit the recording again, which approves nothing."""
        self._set_list().path.write_text("0:01 - 0:03 A draft\n")
        self.submit()
        self.wants_edit = False

    def approve(self):
        review.approve(self.home, self.item, self._cuts, self._set_list().version)

    def complaints(self, item):
        if unfinished := [step["name"] for step in item["steps"] if step["state"] != "succeeded"]:
            yield f"steps have not succeeded: {unfinished}"
        elif self._is_posted:
            yield from self._complaints_of_the_post(item)
        elif not (videos := list(self._library.rglob("*.mp4"))):
            yield "the library has no clip"
        elif self.variant == "subtitles":
            texts = [path.read_text() for path in self._library.rglob("*.srt")]
            if not all(translated(line)[1:] in "".join(texts) for line in self.materials.sung):
                yield "the subtitles lack a translation"
            if not all(map(frames_with_text, videos)):
                yield "nothing is burnt in"

    def undone(self, item):
        titles = [song["title"] for song in item["songs"]]
        if self.is_approved and titles != [cut.title for cut in self._cuts]:
            yield f"its songs are {titles}, not those that were approved"

    def unapproved(self):
        yield from (what for what, n in self._published().items() if n)
        yield from self._library.rglob("*.mp4")

    def repeats(self):
        yield from (f"{n} of {what}" for what, n in self._published().items() if n > 1)

    def is_rightly_in_doubt(self, item):
        """A write was begun, and the site really does not have it."""
        doubted = [step["name"] for step in item["steps"] if step["reason"] == "unclear_result"]
        return any(self._published()[step] == 0 for step in doubted)

    def _complaints_of_the_post(self, item):
        if set((counts := self._published()).values()) != {1}:
            yield f"the site holds {counts}"
            return
        (video,) = self._videos()
        if video.parts[0].content != Path(item["files"]["songs_only"]).read_bytes():
            yield "the published video is not the one that was cut"
        pinned = self._site.pinned.get(video.aid)
        if not (pinned and all(cut.title in pinned.message for cut in self._cuts)):
            yield f"the pinned comment is {pinned}"

    def _set_list(self):
        with self.home.store.read() as tx:
            return review.current_set_list(StoredStream.load(tx, self.item.id))

    def _videos(self):
        return [archive for archive in self._site.archives if self.mark in archive.title]

    def _published(self):
        """How many things each step has put on the site."""
        site, aids = self._site, [video.aid for video in self._videos()]
        return {
            StepName.PUBLISH: len(aids),
            StepName.COMMENT: sum(comment.aid in aids for comment in site.comments),
            StepName.COLLECTION_A: site.episodes("Streams").count(self._full and self._full.aid),
            StepName.COLLECTION_B: sum(aid in aids for aid in site.episodes("Songs")),
        }


class Deploy(Subject):
    """A good release, one that fails its canary (`forgets`), or one that `sickens` when live."""

    variants = ("good", "sickens", "good", "forgets")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.end = "finalized" if self.variant == "good" else "rolled_back"
        self._service = self.materials.service

    @cached_property
    def _release(self):
        return f"{self.mark} forgets" if self.variant == "forgets" else self.mark

    @cached_property
    def _commit(self):
        return self._service.release(self._release)

    def submit(self):
        self.item = Item(DEPLOYS, deploys.stage(self.home, self._commit))

    def sicken(self):
        self._service.flag(f"{self.mark}-sickens")

    def complaints(self, item):
        if self._reverts() != (self.variant != "good"):
            yield f"main has {self._reverts()} reverts of it"

    def repeats(self):
        if self._reverts() > 1:
            yield f"{self._reverts()} reverts"

    def _reverts(self):
        return git(self._service.repo, "log", "--format=%s").count(f"Revert {self._commit[:12]}")


# How many of each are kept unfinished.
QUOTAS = {Song: 14, Stream: 4, Task: 4, Deploy: 1}
