"""The steps of publishing to Bilibili, each of which may be run again at any point."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from resources import clock
from resources.digest import digest
from resources.errors import NotYet, WorkError
from resources.frozen import Frozen
from resources.progress import ProgressCallback, part_of
from resources.publishers.bilibili import archives
from resources.publishers.bilibili.api import SETTING, Api, Connection, Declined, read_cookies
from resources.publishers.bilibili.archives import address_of, archives_since, details_of
from resources.publishers.bilibili.comments import CommentArea
from resources.publishers.bilibili.ledger import (
    JournalData,
    Ledger,
    Published,
    Refusals,
    SiteWrite,
    Submission,
)
from resources.publishers.bilibili.metadata import (
    BilibiliOptions,
    VideoMetadata,
    build_metadata,
    options_for,
    wrong_setting,
)
from resources.publishers.bilibili.seasons import add_episode, full_video_of, season_named
from resources.publishers.bilibili.uploading import Upload, cover_key, keys_of, upload_cover
from resources.publishers.bilibili.videos import Video, planned_post, posted, unposted, videos_of
from resources.publishers.publisher import Collection, Post, Publication, PublishJournal, Receipt
from resources.settings import Settings
from resources.system.files import resolve_path

# How far this machine's clock may be ahead of the site's.
_CLOCK_ERROR = timedelta(days=2)
_VIEW_TIMEOUT = timedelta(hours=1)


class Bilibili:
    """A `Publisher` for Bilibili. It keeps no state between calls except in the journal."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def preview(self, release: Publication) -> Mapping[str, Any]:
        options = self._options(release)
        videos = [
            build_metadata(release, options, video.number).model_dump(mode="json")
            for video in videos_of(release, JournalData(), per_song=options.per_song)
        ]
        return {
            **({"videos": videos} if options.per_song else videos[0]),
            "cover": str(self._own_cover(options) or "a frame of the first song"),
            "collection_a": options.collection("a"),
            "collection_b": options.collection("b"),
        }

    def planned_posts(self, release: Publication, entries: JournalData) -> list[Post]:
        """Return the videos that are still to be posted, as the settings now make them."""
        options = self._options(release)
        videos = unposted(release, entries, per_song=options.per_song)
        return [planned_post(build_metadata(release, options, each.number)) for each in videos]

    def has(self, collection: Collection, release: Publication) -> bool:
        return self._options(release).collection(collection) is not None

    def publish(
        self, release: Publication, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt:
        videos, found, stale = self._videos(release, journal), [], []
        for index, each in enumerate(videos):
            ledger = Ledger(journal, release.answers, each.key)
            if not (video := ledger.entries.published):
                if each.key and not ledger.entries.may_be_posted:
                    self._pace(release, journal, f"{index} of {len(videos)} songs are posted.")
                share = part_of(on_progress, index / len(videos), (index + 1) / len(videos))
                with self._logged_in(ledger, journal, share) as (api, _):
                    video = find_submitted(api, ledger) or self._create(api, ledger, release, each)
                    ledger.entries.published = video
                    ledger.save()
            found.append(video)
            stale += [] if self._is_current(video, release, each) else [video.bvid]
        note = (
            f"{', '.join(stale)} was published before these changes, and stays as it is. "
            "To replace it, edit it in the creator centre."
        )
        return _receipt("published", found[0], note if stale else None)

    def comment(
        self, release: Publication, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt:
        """Wait for the site's review, and post the set list. A song's own video has none."""
        receipts = [
            self._comment(Ledger(journal, release.answers, each.key), journal, on_progress)
            for each in self._videos(release, journal)
        ]
        return receipts[0]

    def _comment(
        self, ledger: Ledger, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt:
        entries, video = ledger.entries, _published(ledger)
        comments = video.submission.comments
        receipt = _receipt("set_list", video) if comments else Receipt()
        if entries.pinned and len(entries.comments) == len(comments):
            return receipt
        with self._logged_in(ledger, journal, on_progress) as (api, account):
            state = archives.reviewed(api, ledger, video.bvid).archive.state
            if not comments:
                entries.pinned = True  # So that it is not looked at again while the rest wait.
                ledger.save()
                return receipt
            if state == archives.SCHEDULED:
                archives.wait_for_opening(ledger, video.bvid, video.submission.opens_at)
            try:
                CommentArea(api, ledger, video, account).post_set_list()
            except Declined as error:
                if state != archives.PRIVATE or error.reason not in (
                    "comments_closed",
                    "not_found",
                ):
                    raise
                return Receipt(
                    note=f"{video.bvid} is private and takes no comments, so the set list was "
                    "not posted. --dry-run shows it, to post once the video is public."
                )
        return receipt

    def collect(
        self,
        collection: Collection,
        release: Publication,
        journal: PublishJournal,
        on_progress: ProgressCallback,
    ) -> Receipt:
        name, videos, receipts = f"collection_{collection}", self._videos(release, journal), []
        if not (wanted := self._options(release).collection(collection)):
            raise wrong_setting(name, "it is not set")
        for each in videos[:1] if collection == "a" else videos:
            ledger = Ledger(journal, release.answers, each.key)
            bvid = _published(ledger).bvid
            with self._logged_in(ledger, journal, on_progress) as (api, _):
                season = season_named(api, wanted)
                if collection == "a":
                    bvid = full_video_of(api, release, posted(_entries(journal)))
                details = archives.reviewed(api, ledger, bvid)
                add_episode(api, ledger, season, details)
            aid = details.archive.aid
            receipts.append(Receipt(files={name: address_of(bvid)}, aid=aid, bvid=bvid))
        return receipts[0]

    def _videos(self, release: Publication, journal: PublishJournal) -> list[Video]:
        entries = _entries(journal)
        # What is on the site stays published even if the settings are now unusable.
        per_song = not posted(entries) and self._options(release).per_song
        return videos_of(release, entries, per_song=per_song)

    def _pace(self, release: Publication, journal: PublishJournal, progress: str) -> None:
        """Wait after the last video of this or any other stream: the limit is the account's."""
        times = [video.submission.at for video in posted(_entries(journal))]
        if last := max(filter(None, (*times, release.others_posted_at)), default=None):
            pause = self._options(release).part_pause_seconds
            if (left := pause - (clock.now() - last).total_seconds()) > 0:
                raise NotYet("pacing", f"{progress} Pausing before the next.", left)

    @contextmanager
    def _logged_in(
        self, ledger: Ledger, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Iterator[tuple[Api, int]]:
        cookies = read_cookies(self._settings)
        with Connection(on_progress) as connection:
            api = Api(connection, cookies, self._settings.bilibili_url)
            account = api.account()
            _require_same_account(ledger, _entries(journal), account)
            yield api, account

    def _create(self, api: Api, ledger: Ledger, release: Publication, video: Video) -> Published:
        options, entries = self._options(release), ledger.entries
        metadata = build_metadata(release, options, video.number)
        keys = keys_of(part.file for part in metadata.parts)
        own = self._own_cover(options)
        picture = cover_key(own) if own else keys[0]
        request = f"{options.model_dump_json()} {metadata.fields['title']} {keys} {picture}"
        forget_dropped_uploads(ledger, hashlib.sha256(request.encode()).hexdigest())
        if picture not in entries.covers:
            tracks = tuple(each for each in release.tracks if video.number in (None, each.number))
            shown = release.model_copy(update={"tracks": tracks})
            entries.covers[picture] = upload_cover(api, shown, own)
            ledger.save()
        pause = options.part_pause_seconds if options.parts else 0
        self._upload(api, ledger, metadata, keys, pause)
        if existing := find_submitted(api, ledger):
            return existing
        # Built again, because a scheduled time counts from now and an upload can take hours.
        metadata, cover = build_metadata(release, options, video.number), entries.covers[picture]
        return submit(api, ledger, metadata, keys, cover, _version(release, video))

    def _upload(
        self, api: Api, ledger: Ledger, metadata: VideoMetadata, keys: tuple[str, ...], pause: float
    ) -> None:
        def advance(share: float) -> None:
            api.connection.share = share

        for index, (part, key) in enumerate(zip(metadata.parts, keys, strict=True)):
            if key not in ledger.entries.uploads:
                ledger.pace("part", pause)
                upload = Upload(api, ledger, part.file, key, self._settings.retry_seconds)
                upload.run(part_of(advance, index / len(keys), (index + 1) / len(keys)))
        advance(1)
        api.connection.report_progress()

    def _is_current(self, published: Published, release: Publication, video: Video) -> bool:
        sent = published.submission
        if sent.version:
            return sent.version == _version(release, video)
        # The video stays published even if the settings or the clips are now unusable.
        with suppress(WorkError):
            metadata = build_metadata(release, self._options(release), video.number)
            keys = keys_of(part.file for part in metadata.parts)
            return (keys, metadata.comments) == (sent.keys, sent.comments)
        return False

    def _options(self, release: Publication) -> BilibiliOptions:
        return options_for(self._settings.bilibili, release)

    def _own_cover(self, options: BilibiliOptions) -> Path | None:
        return options.cover and resolve_path(self._settings.start_folder, options.cover)


def _entries(journal: PublishJournal) -> JournalData:
    return JournalData.model_validate(journal.read())


def _version(release: Publication, video: Video) -> str | None:
    """Return a value that changes when the video would be cut or named differently."""
    own = (each for each in release.tracks if each.number == video.number)
    if (track := next(own, None)) is None:
        return release.version
    return digest(track.in_stream_ms, track.end_in_stream_ms, track.is_named and track.credited)


def _require_same_account(ledger: Ledger, whole: JournalData, account: int) -> None:
    """Refuse a change of account, whose list would not show the video and cause a repost."""
    # The account's number is also the value of a cookie, so it is not stored as it is.
    mark = hashlib.sha256(str(account).encode()).hexdigest()[:16]
    if ledger.entries.account == mark:
        return
    if any(each.may_be_posted and each.account != mark for each in (whole, *whole.songs.values())):
        raise WorkError(
            "wrong_account",
            f"This video was sent from another account. Set {SETTING} to its cookies, and retry.",
        )
    ledger.entries = JournalData(account=mark)


def _published(ledger: Ledger) -> Published:
    if not ledger.entries.published:
        raise WorkError("not_published", "The video is not on Bilibili yet. Publish it first.")
    return ledger.entries.published


def _receipt(name: str, video: Published, note: str | None = None) -> Receipt:
    return Receipt(files={name: address_of(video.bvid)}, aid=video.aid, bvid=video.bvid, note=note)


class _Created(Frozen):
    aid: int
    bvid: str


def find_submitted(api: Api, ledger: Ledger) -> Published | None:
    # The video that had the same title may be ours, and not have been listed yet.
    ours = _find_archive(api, ledger) if ledger.entries.title_was_refused else None
    return ours or ledger.reconcile(_submit_write(api, ledger))


def submit(
    api: Api,
    ledger: Ledger,
    metadata: VideoMetadata,
    keys: tuple[str, ...],
    cover: str,
    version: str | None,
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
        fields=metadata.fields,
        parts=tuple(part.title for part in metadata.parts),
        version=version,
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
        return ledger.attempt(_submit_write(api, ledger), send)
    except Declined as error:
        if error.reason == "title_repeated":
            ledger.entries.title_was_refused = True
            ledger.save()
            if ours := _find_archive(api, ledger):
                return ours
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


def _submit_write(api: Api, ledger: Ledger) -> SiteWrite[Published]:
    submissions = ledger.entries.submissions
    what = f"the video “{submissions[-1].title}”" if submissions else "the video"
    where = "the creator centre's list of videos, also those in review"
    return SiteWrite("submit", what, where, partial(_find_archive, api, ledger))


def _find_archive(api: Api, ledger: Ledger) -> Published | None:
    """Find the archive by any of its file names: titles repeat, and parts can be removed."""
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
