"""What the journal holds, and the rule that no write is repeated while it may have worked."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, NoReturn, TypeVar

from pydantic import BaseModel

from resources import clock
from resources.errors import NotYet, WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili.errors import Declined, Unclear
from resources.publishers.publisher import PublishJournal

LONGEST_WAIT_SECONDS = 600.0
_FIRST_WAIT_SECONDS = 2.0
_FEWEST_LOOKS = 5
_SEARCH_SPAN = timedelta(minutes=15)

_Result = TypeVar("_Result")


class UploadToken(Frozen):
    """The leave to upload one file."""

    auth: str
    biz_id: int
    chunk_size: int
    endpoint: str
    upos_uri: str
    threads: int = 3


class Transfer(BaseModel):
    """An upload under way, with the chunks that have arrived, and the tries that added none."""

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


class Published(Frozen):
    aid: int
    bvid: str
    submission: Submission


class Waiting(BaseModel):
    since: datetime
    looks: int = 0

    def is_longer_than(self, span: timedelta) -> bool:
        """Time alone is not enough: the machine may have been off for all of it."""
        return self.looks >= _FEWEST_LOOKS and clock.now() - self.since >= span

    def next_wait(self) -> float:
        self.looks += 1
        return min(_FIRST_WAIT_SECONDS * 2.0 ** min(self.looks - 1, 30), LONGEST_WAIT_SECONDS)


class Intent(Waiting):
    """A write that was about to be made. `asked_at` is `answers` when the doubt was raised."""

    cause: str = "The work was stopped before Bilibili answered."
    asked_at: int | None = None


class Refusals(BaseModel):
    """One request to submit, and what `answers` was each time that it was refused."""

    request: str = ""
    asked_at: set[int] = set()


class JournalData(BaseModel):
    account: str | None = None
    covers: dict[str, str] = {}
    transfer: Transfer | None = None
    uploads: dict[str, Uploaded] = {}
    submissions: list[Submission] = []
    refusals: Refusals = Refusals()
    published: Published | None = None
    comments: list[int] = []
    comment_asked_at: int | None = None
    pinned: bool = False
    intents: dict[str, Intent] = {}
    waits: dict[str, Waiting] = {}
    last_done: dict[str, datetime] = {}


class SiteWrite(NamedTuple, Generic[_Result]):
    """A write that must not happen twice: how to find its effect, and where a person would."""

    name: str
    what: str
    where: str
    find: Callable[[], _Result | None]


class Ledger:
    """Change `entries`, then `save`. `answers` is the release's count of a person's retries."""

    def __init__(self, journal: PublishJournal, answers: int) -> None:
        self.answers = answers
        self._journal = journal
        self.entries = JournalData.model_validate(journal.read())

    def save(self) -> None:
        self._journal.write(self.entries.model_dump(mode="json"))

    def is_answered(self, asked_at: int | None) -> bool:
        """Being called again is no answer: a kill may have kept the question from being seen."""
        return asked_at is not None and self.answers > asked_at

    def recall(self, write: SiteWrite[_Result]) -> _Result | None:
        """What an earlier attempt made, or None if the write may be made. In doubt it raises."""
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
                f"Check {write.where}. `backline retry` looks once more, and sends it again if it "
                "is not found, so run it when it is listed there or you are sure it is absent.",
            )
        wait = intent.next_wait()
        self.save()
        raise NotYet("confirming", f"Looking whether Bilibili took {write.what}.", wait)

    def attempt(self, write: SiteWrite[_Result], send: Callable[[], _Result]) -> _Result:
        """Make a write that `recall` has allowed, with its intent stored first."""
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
        found = self.recall(write)
        assert found is not None, "a new intent is either found or waited for"
        return found

    def wait(self, name: str, message: str, patience: timedelta, overdue: WorkError) -> NoReturn:
        """Wait longer each time, then give up to a person, whose retry starts the wait anew."""
        waiting = self.entries.waits.setdefault(name, Waiting(since=clock.now()))
        if waiting.is_longer_than(patience):
            del self.entries.waits[name]
            self.save()
            raise overdue
        wait = waiting.next_wait()
        self.save()
        raise NotYet("in_review", message, wait)

    def pace(self, kind: str, seconds: float) -> None:
        """Go on only when this long has passed since the last `kind` was done."""
        last = self.entries.last_done.get(kind)
        if last and seconds and (left := seconds - (clock.now() - last).total_seconds()) > 0:
            raise NotYet("pacing", f"Pausing before the next {kind}.", left)

    def done(self, kind: str) -> None:
        self.entries.last_done[kind] = clock.now()
        self.save()
