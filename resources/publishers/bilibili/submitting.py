"""Turning uploaded parts into an archive, and finding that archive after a lost reply."""

from datetime import UTC, datetime, timedelta
from functools import partial

from resources import clock
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api
from resources.publishers.bilibili.archives import archives_since, details_of
from resources.publishers.bilibili.draft import Draft
from resources.publishers.bilibili.failures import Declined
from resources.publishers.bilibili.ledger import Ledger, Published, Submission, Write

# How far this machine's clock may be ahead of the site's.
_CLOCK_ERROR = timedelta(days=2)


class _Created(Frozen):
    aid: int
    bvid: str


def recall_archive(api: Api, ledger: Ledger) -> Published | None:
    return ledger.recall(_write(api, ledger))


def submit(api: Api, ledger: Ledger, draft: Draft, keys: tuple[str, ...], cover: str) -> Published:
    uploads = [ledger.entries.uploads[key] for key in keys]
    opens = draft.fields.get("dtime")
    submission = Submission(
        at=clock.now(),
        title=draft.fields["title"],
        keys=keys,
        filenames=tuple(upload.filename for upload in uploads),
        comments=draft.comments,
        opens_at=datetime.fromtimestamp(opens, UTC) if opens else None,
    )
    videos = [
        {**upload.model_dump(), "title": part.title, "desc": ""}
        for part, upload in zip(draft.parts, uploads, strict=True)
    ]

    def send() -> Published:
        url, body = f"{api.member}/x/vu/web/add/v3", {"cover": cover, "videos": videos}
        now_ms = round(submission.at.timestamp() * 1000)
        created = api.post_json(_Created, url, draft.fields | body, t=now_ms)
        return Published(aid=created.aid, bvid=created.bvid, submission=submission)

    # Earlier ones are kept: one that was given up for lost may still turn up.
    ledger.entries.submissions.append(submission)
    return ledger.attempt(_write(api, ledger), send)


def _write(api: Api, ledger: Ledger) -> Write[Published]:
    submissions = ledger.entries.submissions
    what = f"the video “{submissions[-1].title}”" if submissions else "the video"
    where = "the creator centre's list of videos, also those in review"
    return Write("submit", what, where, partial(_find, api, submissions))


def _find(api: Api, submissions: list[Submission]) -> Published | None:
    """By the server's file names: a title can be shared, or edited since."""
    by_files = {frozenset(each.filenames): each for each in submissions}
    for listed in archives_since(api, submissions[0].at - _CLOCK_ERROR):
        try:
            videos = details_of(api, listed.bvid).videos or ()
        except Declined as error:
            if error.reason != "not_found":
                raise
            continue
        if submission := by_files.get(frozenset(video.filename for video in videos)):
            return Published(aid=listed.aid, bvid=listed.bvid, submission=submission)
    return None
