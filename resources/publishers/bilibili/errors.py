"""What each of the site's codes means: wait, ask a person, or look whether it was done."""

from typing import NamedTuple

from resources.errors import WorkError
from resources.publishers.bilibili.cookies import SETTING

LOGGED_OUT = -101
BLOCKED = -412


class Declined(WorkError):
    """The request certainly had no effect, so it may be made again."""


class Unclear(WorkError):
    """The request may have taken effect. A read can be repeated; a write must be looked for."""

    def __init__(self, message: str) -> None:
        super().__init__("site_trouble", message, retryable=True)


class _Meaning(NamedTuple):
    """Without a `wait`, only a person can help."""

    reason: str
    advice: str
    wait: float | None = None


_CHECK = "If it lasts, open the upload page in a browser and pass any check that it shows."
_MEANINGS = {
    (601, 406): _Meaning("throttled", f"Uploads are limited for now. {_CHECK}", 1200),
    (21070, 21186, -509, -799): _Meaning("throttled", "Requests came too fast.", 60),
    (21540,): _Meaning("throttled", "There were too many requests.", 1800),
    (137022, 21564, 21566): _Meaning("throttled", f"Submissions are limited. {_CHECK}", 6 * 3600),
    (-352, BLOCKED): _Meaning("risk_control", f"It distrusts this client. {_CHECK}", 3600),
    (12006,): _Meaning("comment_not_found", "The comment is not there yet, or was removed.", 10),
    (LOGGED_OUT, -111, -658): _Meaning(
        "cookies_expired", f"Log in again, renew the cookies that {SETTING} gives, and retry."
    ),
    (12015,): _Meaning("captcha", "Post a comment in a browser, pass the captcha, and retry."),
    (-102,): _Meaning("account_banned", "See the account's notices on the site."),
    (-403, 12035): _Meaning("forbidden", "Check on the site that this account may do this."),
    (-400, 21138): _Meaning("request_refused", "Check the [bilibili] settings, and retry."),
    (-404,): _Meaning("not_found", "Check that it still exists and belongs to this account."),
    (21058,): _Meaning("too_many_parts", "Set `parts = false`, and retry."),
    (20086,): _Meaning("collection_refused", "Add the video to the collection on the site."),
    (12002, 12052): _Meaning("comments_closed", "Open the video's comments, and retry."),
    (12016, 12025): _Meaning("comment_refused", "Post and pin a reworded set list, and retry."),
    (12029, 12030): _Meaning("pin_refused", "Unpin the comment that is pinned now, and retry."),
}


def failure(code: int, message: str) -> Declined | Unclear:
    """Server faults, "that exists already" and codes never seen before are all unclear."""
    said = f"Bilibili answered: {message or 'no'} (code {code})."
    for codes, (reason, advice, wait) in _MEANINGS.items():
        if code in codes:
            return Declined(reason, f"{said} {advice}", retryable=wait is not None, wait=wait)
    return Unclear(said)
