"""Wait until the site has reviewed an archive."""

from datetime import datetime, timedelta

from resources import clock
from resources.errors import NotYet, WorkError
from resources.publishers.bilibili.api import Api
from resources.publishers.bilibili.archives import Details, details_of
from resources.publishers.bilibili.errors import Declined
from resources.publishers.bilibili.ledger import LONGEST_WAIT_SECONDS, Ledger

PRIVATE = -50
SCHEDULED = -40
FAILED = {-2, -3, -4, -5, -11, -12, -14, -16, -100}
_PASSED = {0, 1, PRIVATE, SCHEDULED}
_REVIEW_TIMEOUT = timedelta(days=3)
_LISTING_TIMEOUT = timedelta(hours=1)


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
