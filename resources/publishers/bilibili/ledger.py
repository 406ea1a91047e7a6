"""Record each write's intent in the journal, so that a write that may have worked is not resent."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from pydantic import BaseModel

from resources import clock
from resources.errors import NotYet, WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Declined, Unclear
from resources.publishers.publisher import PublishJournal

LONGEST_WAIT_SECONDS = 600.0
_FIRST_WAIT_SECONDS = 2.0
_MIN_CHECKS = 5
_SEARCH_SPAN = timedelta(minutes=15)

_Result = TypeVar("_Result")


class UploadToken(Frozen):
    """The site's authorization to upload one file."""

    auth: str
    biz_id: int
    chunk_size: int
    endpoint: str
    upos_uri: str
    threads: int = 3


class Transfer(BaseModel):
    """An upload in progress. `stalls` counts consecutive attempts that added no chunk."""

    key: str
    ticket: UploadToken
    upload_id: str
    arrived: list[int] = []
    stalls: int = 0


class Uploaded(Frozen):
    filename: str
    cid: int


class Submission(Frozen):
    """A video as it was sent. Its set list is kept, because the cuts may change afterwards."""

    at: datetime
    title: str
    keys: tuple[str, ...]
    filenames: tuple[str, ...]
    comments: tuple[str, ...]
    opens_at: datetime | None
    # Older releases stored none of these.
    fields: dict[str, Any] | None = None
    parts: tuple[str, ...] = ()
    version: str | None = None


class Published(Frozen):
    aid: int
    bvid: str
    submission: Submission


class Waiting(BaseModel):
    since: datetime
    looks: int = 0

    def is_longer_than(self, span: timedelta) -> bool:
        """Whether both enough time and enough checks have passed; the machine may have been off."""
        return self.looks >= _MIN_CHECKS and clock.now() - self.since >= span

    def next_wait(self) -> float:
        self.looks += 1
        return min(_FIRST_WAIT_SECONDS * 2.0 ** min(self.looks - 1, 30), LONGEST_WAIT_SECONDS)


class Intent(Waiting):
    """A write about to be sent. `asked_at` is `answers` when a person was asked to check it."""

    cause: str = "The work was stopped before Bilibili answered."
    asked_at: int | None = None


class Refusals(BaseModel):
    """One submit request, and the value of `answers` at each of its refusals."""

    request: str = ""
    asked_at: set[int] = set()


class JournalData(BaseModel):
    """The state of one video. With a video for each song, `songs` holds theirs, by their times."""

    songs: dict[str, "JournalData"] = {}
    account: str | None = None
    covers: dict[str, str] = {}
    transfer: Transfer | None = None
    uploads: dict[str, Uploaded] = {}
    submissions: list[Submission] = []
    refusals: Refusals = Refusals()
    title_was_refused: bool = False
    published: Published | None = None
    comments: list[int] = []
    comment_asked_at: int | None = None
    pinned: bool = False
    intents: dict[str, Intent] = {}
    waits: dict[str, Waiting] = {}
    last_done: dict[str, datetime] = {}

    @property
    def may_be_posted(self) -> bool:
        return bool(self.published or self.intents)

    def withdraw_questions(self) -> None:
        """Forget that a person was asked to check a write, so that no later retry answers that."""
        for video in (self, *self.songs.values()):
            video.comment_asked_at, video.refusals = None, Refusals()
            for intent in video.intents.values():
                intent.asked_at = None


class SiteWrite(NamedTuple, Generic[_Result]):
    """A write that must not repeat. `find` looks for its result; `where` tells a person where."""

    name: str
    what: str
    where: str
    find: Callable[[], _Result | None]


class Ledger:
    """One video's state. Change `entries`, then `save`. `answers` counts a person's retries.

    `song` is the video's key in `JournalData.songs`, or None for the songs-only video.
    """

    def __init__(self, journal: PublishJournal, answers: int, song: str | None = None) -> None:
        self.answers = answers
        self._journal = journal
        self._song = song
        self._whole = JournalData.model_validate(journal.read())
        self.entries = self._whole.songs.get(song, JournalData()) if song else self._whole

    def save(self) -> None:
        if self._song:
            self._whole.songs[self._song] = self.entries
        self._journal.write((self._whole if self._song else self.entries).model_dump(mode="json"))

    def is_answered(self, asked_at: int | None) -> bool:
        """Whether a person has retried since being asked. A rerun after a crash does not count."""
        return asked_at is not None and self.answers > asked_at

    def reconcile(self, write: SiteWrite[_Result]) -> _Result | None:
        """Return an earlier attempt's result, or None if it is safe to send. Raise if unsure."""
        if not (intent := self.entries.intents.get(write.name)):
            return None
        if (found := write.find()) is not None or self.is_answered(intent.asked_at):
            return found
        if intent.is_longer_than(_SEARCH_SPAN):
            intent.asked_at = self.answers
            self.save()
            raise WorkError(
                "unclear_result",
                f"It cannot be known whether Bilibili took {write.what}. {intent.cause} "
                f"Check {write.where}.",
                next_action="Run `backline retry {id}` when it is listed there or you are sure it "
                "is absent. That checks once more, and sends it again if it is not found.",
            )
        wait = intent.next_wait()
        self.save()
        raise NotYet("confirming", f"Checking whether Bilibili received {write.what}.", wait)

    def attempt(self, write: SiteWrite[_Result], send: Callable[[], _Result]) -> _Result:
        """Make a write that `reconcile` has allowed, with its intent stored first."""
        before = dict(self.entries.intents)
        intent = self.entries.intents[write.name] = Intent(since=clock.now())
        self.save()
        try:
            return send()
        except Declined:
            self.entries.intents = before
            self.save()
            raise
        except Unclear as error:
            intent.cause = str(error)
            self.save()
        found = self.reconcile(write)
        assert found is not None, "a new intent is either found or waited for"
        return found

    def wait(self, name: str, message: str, timeout: timedelta, overdue: WorkError) -> NoReturn:
        """Raise `NotYet` with growing waits, then `overdue`. A person's retry restarts the wait."""
        waiting = self.entries.waits.setdefault(name, Waiting(since=clock.now()))
        if waiting.is_longer_than(timeout):
            del self.entries.waits[name]
            self.save()
            raise overdue
        wait = waiting.next_wait()
        self.save()
        raise NotYet("in_review", message, wait)

    def pace(self, kind: str, seconds: float) -> None:
        """Raise `NotYet` until `seconds` have passed since the last `kind` was done."""
        last = self.entries.last_done.get(kind)
        if last and seconds and (left := seconds - (clock.now() - last).total_seconds()) > 0:
            raise NotYet("pacing", f"Pausing before the next {kind}.", left)

    def done(self, kind: str) -> None:
        self.entries.last_done[kind] = clock.now()
        self.save()
