"""Add the songs-only or the full-length video to a collection, which the site calls a season."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone

from resources.errors import WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili import archives
from resources.publishers.bilibili.api import Api, Declined, page_numbers
from resources.publishers.bilibili.archives import Details, ListedArchive
from resources.publishers.bilibili.ledger import Ledger, Published, SiteWrite
from resources.publishers.publisher import Publication

_PAGE_SIZE = 30
# A recorder's time may be in any zone, so an upload can seem to come before its stream.
_EARLIEST = timedelta(hours=-14)
_LATEST = timedelta(days=3)
_SITE_ZONE = timezone(timedelta(hours=8))
_DATE = re.compile(
    r"(?<!\d)(20\d\d)(?:[-./_年](\d\d?)[-./_月](\d\d?)(?!\d)|(0[1-9]|1[0-2])([0-3]\d))"
)
_NEXT_ACTION = "Name it with: backline stream FILE --full-video BV…"


class _Named(Frozen):
    id: int
    title: str


class _Sections(Frozen):
    sections: tuple[_Named, ...] | None = None


class Season(Frozen):
    season: _Named
    sections: _Sections | None = None

    @property
    def section_ids(self) -> list[int]:
        return [each.id for each in (self.sections and self.sections.sections) or ()]


class _SeasonPage(Frozen):
    total: int
    seasons: tuple[Season, ...] | None = None


class _Episode(Frozen):
    aid: int


class _Section(Frozen):
    episodes: tuple[_Episode, ...] | None = None


def season_named(api: Api, wanted: int | str) -> Season:
    """Find a season by its title or its id."""
    seasons, name = [each for each in _seasons(api) if each.section_ids], str(wanted).strip()
    by_id = [each for each in seasons if str(each.season.id) == name]
    by_title = [each for each in seasons if each.season.title.strip() == name]
    matches = by_id if isinstance(wanted, int) else by_title or by_id
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"“{each.season.title}” ({each.season.id})" for each in matches or seasons)
    if matches:
        message = f"Several collections have that title: {listed}. Give the id in [bilibili]."
        raise WorkError("collection_ambiguous", message)
    raise WorkError(
        "collection_not_found",
        f"The account has no collection “{name}”; it has {listed or 'none'}. "
        "Create it in the creator centre or correct [bilibili], then retry.",
    )


def add_episode(api: Api, ledger: Ledger, season: Season, details: Details) -> None:
    archive, url = details.archive, f"{api.member}/x2/creative/web/season/section"

    def find() -> int | None:
        """Return the section that holds the video. A person may have added or moved it."""
        for section in season.section_ids:
            episodes = api.get(_Section, url, id=section).episodes or ()
            if any(episode.aid == archive.aid for episode in episodes):
                return section
        return None

    def send() -> int:
        assert details.videos, "a reviewed archive has parts"
        section, cid = season.section_ids[0], details.videos[0].cid
        episode = {"aid": archive.aid, "cid": cid, "title": archive.title, "charging_pay": 0}
        api.post_json(Frozen, f"{url}/episodes/add", {"sectionId": section, "episodes": [episode]})
        return section

    name = f"episode {season.season.id} {archive.aid}"
    what = f"{archive.bvid} into “{season.season.title}”"
    write = SiteWrite(name, what, "that collection, and whether another one holds the video", find)
    if not (ledger.reconcile(write) or find()):
        ledger.attempt(write, send)


def _seasons(api: Api) -> Iterator[Season]:
    url, seen = f"{api.member}/x2/creative/web/seasons", 0
    for number in page_numbers():
        page = api.get(_SeasonPage, url, pn=number, ps=_PAGE_SIZE)
        yield from page.seasons or ()
        seen += len(page.seasons or ())
        if not page.seasons or seen >= page.total:
            return


def full_video_of(api: Api, release: Publication, own: Sequence[Published]) -> str:
    """Return its BV id. If unsure, ask a person, since a wrong video would be listed publicly."""
    if release.full_video:
        return _checked(api, release.full_video, own)
    if (at := release.streamed_at) and not at.tzinfo:
        at = at.replace(tzinfo=_SITE_ZONE)
    shortest = max((track.in_stream_ms for track in release.tracks), default=0) // 1000
    matches = [
        archive
        for archive in archives.archives_since(api, at + _EARLIEST if at else None)
        if all(archive.aid != each.aid and archive.title != each.submission.title for each in own)
        and archive.state not in archives.FAILED
        # An archive has no duration until it is transcoded.
        and (not archive.duration or archive.duration >= shortest)
        and _has_title(archive, release.title)
    ]
    if at:
        matches = _of_that_day(matches, release.title, at)
    if len(matches) == 1:
        (only,) = matches
        if at and only.ctime < at.timestamp() and not _is_dated(only, at):
            message = f"{only.bvid} “{only.title}” seems to be older than the stream."
            raise WorkError("full_video_ambiguous", message, next_action=_NEXT_ACTION)
        return only.bvid
    if matches:
        listed = ", ".join(f"{each.bvid} “{each.title}”" for each in matches[:5])
        message = f"Several videos could be the full-length stream: {listed}."
        raise WorkError("full_video_ambiguous", message, next_action=_NEXT_ACTION)
    message = f"No video of this account has the title and date of “{release.title}”."
    raise WorkError("full_video_not_found", message, next_action=_NEXT_ACTION)


def _checked(api: Api, given: str, own: Sequence[Published]) -> str:
    # People paste the whole address.
    bvid = match[0] if (match := re.search(r"BV[0-9A-Za-z]{10}", given)) else given
    if any(bvid == each.bvid for each in own):
        message = f"{bvid} is the songs-only video, not the full-length stream."
        raise WorkError("full_video_not_found", message, next_action=_NEXT_ACTION)
    try:
        return archives.details_of(api, bvid).archive.bvid
    except Declined as error:
        if error.reason not in ("not_found", "forbidden", "request_refused"):
            raise
        message = f"{bvid} is not one of this account's videos."
        raise WorkError("full_video_not_found", message, next_action=_NEXT_ACTION) from None


def _has_title(archive: ListedArchive, title: str) -> bool:
    wanted, its = (re.sub(r"[\W_]", "", _folded(each)) for each in (title, archive.title))
    return bool(wanted) and wanted in its


def _of_that_day(listed: list[ListedArchive], title: str, at: datetime) -> list[ListedArchive]:
    """Keep the archives of that day, by the date in the title or else by the upload time."""
    dated = [each for each in listed if _is_dated(each, at)]
    return dated or [
        each
        for each in listed
        if _dates(each.title) <= _dates(title) and each.ctime <= (at + _LATEST).timestamp()
    ]


def _is_dated(archive: ListedArchive, at: datetime) -> bool:
    return (at.year, at.month, at.day) in _dates(archive.title)


def _dates(title: str) -> set[tuple[int, ...]]:
    return {tuple(map(int, filter(None, found))) for found in _DATE.findall(_folded(title))}


def _folded(title: str) -> str:
    return unicodedata.normalize("NFKC", title).casefold()
