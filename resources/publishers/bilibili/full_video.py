"""Find the full-length recording among the account's archives."""

import re
import unicodedata
from datetime import datetime, timedelta, timezone

from resources.errors import WorkError
from resources.publishers.bilibili.api import Api
from resources.publishers.bilibili.archives import ListedArchive, archives_since, details_of
from resources.publishers.bilibili.errors import Declined
from resources.publishers.bilibili.ledger import Published
from resources.publishers.bilibili.review import FAILED
from resources.publishers.publisher import Publication

# A recorder's time may be in any zone, so an upload can seem to come before its stream.
_EARLIEST = timedelta(hours=-14)
_LATEST = timedelta(days=3)
_SITE_ZONE = timezone(timedelta(hours=8))
_DATE = re.compile(
    r"(?<!\d)(20\d\d)(?:[-./_年](\d\d?)[-./_月](\d\d?)(?!\d)|(0[1-9]|1[0-2])([0-3]\d))"
)
_ADVICE = "Name it with: backline stream FILE --full-video BV…"


def full_video_of(api: Api, release: Publication, songs_only: Published) -> str:
    """Return its BV id. If unsure, ask a person, since a wrong video would be listed publicly."""
    if release.full_video:
        return _checked(api, release.full_video, songs_only)
    if (at := release.streamed_at) and not at.tzinfo:
        at = at.replace(tzinfo=_SITE_ZONE)
    shortest = max((track.in_stream_ms for track in release.tracks), default=0) // 1000
    matches = [
        archive
        for archive in archives_since(api, at + _EARLIEST if at else None)
        if archive.aid != songs_only.aid
        and archive.title != songs_only.submission.title
        and archive.state not in FAILED
        # An archive has no duration until it is transcoded.
        and (not archive.duration or archive.duration >= shortest)
        and _has_title(archive, release.title)
    ]
    if at:
        matches = _of_that_day(matches, release.title, at)
    if len(matches) == 1:
        (only,) = matches
        if at and only.ctime < at.timestamp() and not _is_dated(only, at):
            message = f"{only.bvid} “{only.title}” seems to be older than the stream. {_ADVICE}"
            raise WorkError("full_video_ambiguous", message)
        return only.bvid
    if matches:
        listed = ", ".join(f"{each.bvid} “{each.title}”" for each in matches[:5])
        message = f"Several videos could be the full-length stream: {listed}. {_ADVICE}"
        raise WorkError("full_video_ambiguous", message)
    message = f"No video of this account has the title and date of “{release.title}”. {_ADVICE}"
    raise WorkError("full_video_not_found", message)


def _checked(api: Api, given: str, songs_only: Published) -> str:
    # People paste the whole address.
    bvid = match[0] if (match := re.search(r"BV[0-9A-Za-z]{10}", given)) else given
    if bvid == songs_only.bvid:
        message = f"{bvid} is the songs-only video, not the full-length stream. {_ADVICE}"
        raise WorkError("full_video_not_found", message)
    try:
        return details_of(api, bvid).archive.bvid
    except Declined as error:
        if error.reason not in ("not_found", "forbidden", "request_refused"):
            raise
        message = f"{bvid} is not one of this account's videos. {_ADVICE}"
        raise WorkError("full_video_not_found", message) from None


def _has_title(archive: ListedArchive, title: str) -> bool:
    wanted, its = (re.sub(r"[\W_]", "", _folded(each)) for each in (title, archive.title))
    return bool(wanted) and wanted in its


def _of_that_day(archives: list[ListedArchive], title: str, at: datetime) -> list[ListedArchive]:
    """Keep the archives of that day, by the date in the title or else by the upload time."""
    dated = [each for each in archives if _is_dated(each, at)]
    return dated or [
        each
        for each in archives
        if _dates(each.title) <= _dates(title) and each.ctime <= (at + _LATEST).timestamp()
    ]


def _is_dated(archive: ListedArchive, at: datetime) -> bool:
    return (at.year, at.month, at.day) in _dates(archive.title)


def _dates(title: str) -> set[tuple[int, ...]]:
    return {tuple(map(int, filter(None, found))) for found in _DATE.findall(_folded(title))}


def _folded(title: str) -> str:
    return unicodedata.normalize("NFKC", title).casefold()
