"""Post the set list as a pinned comment, continued in replies."""

import html
from collections.abc import Iterator
from functools import partial

from pydantic import AliasPath, Field

from resources import clock
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api, Declined, Unclear, page_numbers
from resources.publishers.bilibili.archives import address_of
from resources.publishers.bilibili.ledger import Intent, Ledger, Published, SiteWrite

_PAGE_SIZE = 20
_PAUSE_SECONDS = 5


class _Posted(Frozen):
    rpid: int


class _Comment(_Posted):
    mid: int
    message: str = Field(validation_alias=AliasPath("content", "message"))


class _Upper(Frozen):
    top: _Comment | None = None


class _CommentPage(Frozen):
    replies: tuple[_Comment, ...] | None = None
    upper: _Upper | None = None

    @property
    def pinned(self) -> _Comment | None:
        return self.upper.top if self.upper else None


class CommentArea:
    """Posts the owner's comments under one published video."""

    def __init__(self, api: Api, ledger: Ledger, video: Published, account: int) -> None:
        self._api = api
        self._ledger = ledger
        self._video = video
        self._account = account
        self._url = f"{api.main}/x/v2/reply"
        self._area = {"type": 1, "oid": video.aid}

    def post_set_list(self) -> None:
        entries = self._ledger.entries
        if self._ledger.is_answered(entries.comment_asked_at):
            self._sync_from_site()
        try:
            self._post_remaining()
        except Declined as error:
            if error.reason in ("comment_refused", "comment_not_found"):
                entries.comment_asked_at = self._ledger.answers
                self._ledger.save()
            raise

    def _sync_from_site(self) -> None:
        """Adopt the comments now on the site, after a person retried a refused or removed one."""
        entries, wanted = self._ledger.entries, len(self._video.submission.comments)
        posted, pinned = entries.comments, self._page(1, None).pinned
        if pinned and pinned.mid == self._account and pinned.rpid not in posted:
            entries.comments, entries.pinned = [pinned.rpid] * wanted, True
        elif posted and all(each.rpid != posted[0] for each in self._comments(None)):
            entries.comments, entries.pinned = [], False
            for index in range(wanted):
                entries.intents.pop(f"comment {index}", None)
        elif posted:
            own = {each.rpid for each in self._comments(posted[0]) if each.mid == self._account}
            posted += sorted(own - set(posted))[: wanted - len(posted)]
        entries.comment_asked_at = None
        self._ledger.save()

    def _post_remaining(self) -> None:
        posted = self._ledger.entries.comments
        for index, message in enumerate(self._video.submission.comments):
            if index == len(posted):
                posted.append(self._post(index, message, posted[0] if posted else None))
                self._ledger.done("comment")
            if not self._ledger.entries.pinned:
                self._pin(posted[0])

    def _post(self, index: int, message: str, root: int | None) -> int:
        where = f"the comments at {address_of(self._video.bvid)}"
        what = f"part {index + 1} of the set list" if root else "the set list"
        write = SiteWrite(f"comment {index}", what, where, partial(self._find, message, root))
        if found := self._ledger.reconcile(write):
            return found
        self._ledger.pace("comment", _PAUSE_SECONDS)
        if found := write.find():
            return found
        thread = {"root": root, "parent": root} if root else {}
        form: dict[str, str | int] = {**self._area, **thread, "message": message, "plat": 1}
        return self._ledger.attempt(
            write, lambda: self._api.post_form(_Posted, f"{self._url}/add", **form).rpid
        )

    def _pin(self, rpid: int) -> None:
        """Pin a comment. Pinning is idempotent, so one check is enough before a retry."""
        entries = self._ledger.entries
        if not ("pin" in entries.intents and self._is_pinned(rpid)):
            entries.intents["pin"] = Intent(since=clock.now())
            self._ledger.save()
            try:
                self._api.post_form(Frozen, f"{self._url}/top", **self._area, rpid=rpid, action=1)
            except (Declined, Unclear):
                if not self._is_pinned(rpid):
                    raise
        entries.pinned = True
        self._ledger.save()

    def _is_pinned(self, rpid: int) -> bool:
        pinned = self._page(1, None).pinned
        return pinned is not None and pinned.rpid == rpid

    def _find(self, message: str, root: int | None) -> int | None:
        for comment in self._comments(root):
            if comment.mid == self._account and _words(comment.message) == _words(message):
                return comment.rpid
        return None

    def _comments(self, root: int | None) -> Iterator[_Comment]:
        seen: set[int] = set()
        for number in page_numbers():
            page = self._page(number, root)
            new = [each for each in (page.pinned, *(page.replies or ())) if each]
            if not (new := [each for each in new if each.rpid not in seen]):
                return
            seen.update(each.rpid for each in new)
            yield from new

    def _page(self, number: int, root: int | None) -> _CommentPage:
        query = {**self._area, "pn": number, "ps": _PAGE_SIZE}
        if root:
            return self._api.get(_CommentPage, f"{self._url}/reply", **query, root=root)
        return self._api.get(_CommentPage, self._url, **query, sort=0)


def _words(message: str) -> list[str]:
    """Split a comment for comparison, since the site may escape it or change its spacing."""
    while (plain := html.unescape(message)) != message:
        message = plain
    return message.split()
