"""List and read the account's own videos, which the site calls archives."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count

from pydantic import Field

from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api

_PAGE_SIZE = 20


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


class _Paging(Frozen):
    count: int


class _ArchivePage(Frozen):
    arc_audits: tuple[_Row, ...] | None = None
    page: _Paging


def archives_since(api: Api, moment: datetime | None) -> Iterator[ListedArchive]:
    """Yield the archives created since `moment`, newest first, in any state."""
    url, seen = f"{api.member}/x/web/archives", 0
    for number in count(1):
        page = api.get(
            _ArchivePage, url, status="is_pubing,pubed,not_pubed", pn=number, ps=_PAGE_SIZE
        )
        for row in page.arc_audits or ():
            if moment and row.archive.ctime < moment.timestamp():
                return
            seen += 1
            yield row.archive
        if not page.arc_audits or seen >= page.page.count:
            return


def details_of(api: Api, bvid: str) -> Details:
    return api.get(Details, f"{api.member}/x/vupre/web/archive/view", bvid=bvid)


def address_of(bvid: str) -> str:
    return f"https://www.bilibili.com/video/{bvid}"
