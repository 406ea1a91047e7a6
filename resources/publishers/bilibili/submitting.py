"""Submit uploaded parts as an archive, and find that archive after a lost reply."""

from datetime import UTC, datetime, timedelta
from functools import partial

from resources import clock
from resources.errors import WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api
from resources.publishers.bilibili.archives import archives_since, details_of
from resources.publishers.bilibili.errors import Declined
from resources.publishers.bilibili.ledger import Ledger, Published, Refusals, SiteWrite, Submission
from resources.publishers.bilibili.metadata import VideoMetadata

# How far this machine's clock may be ahead of the site's.
_CLOCK_ERROR = timedelta(days=2)
_VIEW_TIMEOUT = timedelta(hours=1)


class _Created(Frozen):
    aid: int
    bvid: str


def find_submitted(api: Api, ledger: Ledger) -> Published | None:
    return ledger.reconcile(_write(api, ledger))


def submit(
    api: Api, ledger: Ledger, metadata: VideoMetadata, keys: tuple[str, ...], cover: str
) -> Published:
    uploads = [ledger.entries.uploads[key] for key in keys]
    opens = metadata.fields.get("dtime")
    submission = Submission(
        at=clock.now(),
        title=metadata.fields["title"],
        keys=keys,
        filenames=tuple(upload.filename for upload in uploads),
        comments=metadata.comments,
        opens_at=datetime.fromtimestamp(opens, UTC) if opens else None,
    )
    videos = [
        {**upload.model_dump(), "title": part.title, "desc": ""}
        for part, upload in zip(metadata.parts, uploads, strict=True)
    ]

    def send() -> Published:
        url, body = f"{api.member}/x/vu/web/add/v3", {"cover": cover, "videos": videos}
        now_ms = round(submission.at.timestamp() * 1000)
        created = api.post_json(_Created, url, metadata.fields | body, t=now_ms)
        return Published(aid=created.aid, bvid=created.bvid, submission=submission)

    # Keep earlier submissions, because one that seemed lost may still appear.
    ledger.entries.submissions.append(submission)
    try:
        return ledger.attempt(_write(api, ledger), send)
    except Declined as error:
        if error.reason not in ("request_refused", "not_found"):
            raise
        asked_at = ledger.entries.refusals.asked_at
        asked_at.add(ledger.answers)
        ledger.save()
        if len(asked_at) == 1:
            raise
        action = "With nothing changed, `backline retry {id}` uploads it again."
        message = f"{error} The upload may have expired."
        raise Declined(error.reason, message, next_action=action) from None


def forget_dropped_uploads(ledger: Ledger, request: str) -> None:
    """Discard the uploads if the same request was refused twice.

    The site refuses an expired upload with the same code as a wrong field.
    """
    entries, asked_at = ledger.entries, ledger.entries.refusals.asked_at
    if entries.refusals.request != request:
        entries.refusals = Refusals(request=request)
    elif len(asked_at) > 1 and ledger.is_answered(max(asked_at)):
        entries.uploads, entries.covers, entries.refusals = {}, {}, Refusals(request=request)
        ledger.save()


def _write(api: Api, ledger: Ledger) -> SiteWrite[Published]:
    submissions = ledger.entries.submissions
    what = f"the video “{submissions[-1].title}”" if submissions else "the video"
    where = "the creator centre's list of videos, also those in review"
    return SiteWrite("submit", what, where, partial(_find, api, ledger))


def _find(api: Api, ledger: Ledger) -> Published | None:
    """Find the submitted archive by any of its server file names.

    Titles are not unique, and a part may have been removed.
    """
    submissions, unseen = ledger.entries.submissions, None
    for listed in archives_since(api, submissions[0].at - _CLOCK_ERROR):
        try:
            videos = details_of(api, listed.bvid).videos or ()
        except Declined as error:
            if error.reason != "not_found":
                raise
            videos = ()
        if not videos and any(each.title == listed.title for each in submissions):
            unseen = listed.bvid
        names = {video.filename for video in videos}
        if sharing := [each for each in reversed(submissions) if names & set(each.filenames)]:
            closest = min(sharing, key=lambda each: len(names ^ set(each.filenames)))
            return Published(aid=listed.aid, bvid=listed.bvid, submission=closest)
    if unseen:
        message = f"{unseen} has the submitted title, but its parts cannot be seen."
        overdue = WorkError(
            "unclear_result",
            f"{message} Nothing is sent while it may be this video.",
            next_action="Run `backline retry {id}` when it opens in the creator centre, or after "
            "you have deleted or renamed it there.",
        )
        ledger.wait(f"open {unseen}", message, _VIEW_TIMEOUT, overdue)
    return None
