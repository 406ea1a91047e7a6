"""List the account's own videos, which the site calls archives, and wait for their review."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pydantic import AliasPath, Field

from resources import clock
from resources.errors import NotYet, WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api, Declined, page_numbers
from resources.publishers.bilibili.ledger import LONGEST_WAIT_SECONDS, Ledger

_PAGE_SIZE = 20
_ANY_STATUS = "is_pubing,pubed,not_pubed"
PRIVATE = -50
SCHEDULED = -40
FAILED = {-2, -3, -4, -5, -11, -12, -14, -16, -100}
_PASSED = {0, 1, PRIVATE, SCHEDULED}
_REVIEW_TIMEOUT = timedelta(days=3)
_LISTING_TIMEOUT = timedelta(hours=1)


class Archive(Frozen):
    aid: int
    bvid: str
    title: str
    state: int
    state_desc: str | None = None
    reject_reason: str | None = None


class ListedArchive(Archive):
    ctime: int
    duration: int | None = None


class Video(Frozen):
    cid: int
    filename: str


class Details(Frozen):
    archive: Archive
    videos: tuple[Video, ...] | None = None


class _Row(Frozen):
    archive: ListedArchive = Field(alias="Archive")


class _ArchivePage(Frozen):
    arc_audits: tuple[_Row, ...] | None = None
    total: int = Field(validation_alias=AliasPath("page", "count"))


def archives_since(api: Api, moment: datetime | None) -> Iterator[ListedArchive]:
    """Yield the archives created since `moment`, newest first, in any state."""
    url, seen = f"{api.member}/x/web/archives", 0
    for number in page_numbers():
        page = api.get(_ArchivePage, url, status=_ANY_STATUS, pn=number, ps=_PAGE_SIZE)
        for row in page.arc_audits or ():
            if moment and row.archive.ctime < moment.timestamp():
                return
            seen += 1
            yield row.archive
        if not page.arc_audits or seen >= page.total:
            return


def details_of(api: Api, bvid: str) -> Details:
    return api.get(Details, f"{api.member}/x/vupre/web/archive/view", bvid=bvid)


def address_of(bvid: str) -> str:
    return f"https://www.bilibili.com/video/{bvid}"


def reviewed(api: Api, ledger: Ledger, bvid: str) -> Details:
    """Return the archive once it has passed review. An unknown state counts as in review."""
    try:
        details = details_of(api, bvid)
    except Declined as error:
        if error.reason != "not_found":
            raise
        ledger.wait(f"appear {bvid}", f"{bvid} is not listed yet.", _LISTING_TIMEOUT, error)
    archive = details.archive
    if archive.state in FAILED:
        why = archive.reject_reason or archive.state_desc or f"state {archive.state}"
        raise WorkError(
            "video_rejected",
            f"Bilibili rejected or removed {bvid}: {api.without_cookies(why)}. "
            "Correct it or appeal in the creator centre, then retry.",
        )
    if archive.state not in _PASSED or not details.videos:
        ledger.wait(f"review {bvid}", f"{bvid} is in review.", _REVIEW_TIMEOUT, _overdue(bvid))
    return details


def wait_for_opening(ledger: Ledger, bvid: str, opens_at: datetime | None) -> None:
    """Wait for a scheduled archive to go public. The timeout starts at its scheduled time."""
    if opens_at and (left := (opens_at - clock.now()).total_seconds()) > 0:
        message = f"{bvid} is scheduled for {clock.local(opens_at)}."
        raise NotYet("scheduled", message, min(left, LONGEST_WAIT_SECONDS))
    ledger.wait(f"opening {bvid}", f"{bvid} is scheduled.", _REVIEW_TIMEOUT, _overdue(bvid))


def _overdue(bvid: str) -> WorkError:
    return WorkError(
        "review_overdue",
        f"{bvid} is still not open after {_REVIEW_TIMEOUT.days} days. "
        "Look at it in the creator centre, and retry to keep waiting.",
    )
