"""Classify Bilibili's error codes: wait, ask a person, or check whether the write happened."""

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


class _ErrorRule(NamedTuple):
    """How to handle an error code. Without a `wait`, a person must act."""

    reason: str
    advice: str
    wait: float | None = None


_CHECK = "If it lasts, open the upload page in a browser and pass any check that it shows."
_ERROR_RULES = {
    (601, 406): _ErrorRule("throttled", f"Uploads are limited for now. {_CHECK}", 1200),
    (21070, 21186, -509, -799): _ErrorRule("throttled", "Requests came too fast.", 60),
    (21540,): _ErrorRule("throttled", "There were too many requests.", 1800),
    (137022, 21564, 21566): _ErrorRule("throttled", f"Submissions are limited. {_CHECK}", 6 * 3600),
    (-352, BLOCKED): _ErrorRule(
        "risk_control", f"Its risk control blocked this client. {_CHECK}", 3600
    ),
    (12006,): _ErrorRule("comment_not_found", "The comment is not there yet, or was removed.", 10),
    (LOGGED_OUT, -111, -658): _ErrorRule(
        "cookies_expired", f"Log in again, renew the cookies that {SETTING} gives, and retry."
    ),
    (12015,): _ErrorRule("captcha", "Post a comment in a browser, pass the captcha, and retry."),
    (-102,): _ErrorRule("account_banned", "See the account's notices on the site."),
    (-403, 12035): _ErrorRule("forbidden", "Check on the site that this account may do this."),
    (-400, 21138): _ErrorRule("request_refused", "Check the [bilibili] settings, and retry."),
    (-404,): _ErrorRule("not_found", "Check that it still exists and belongs to this account."),
    (21058,): _ErrorRule("too_many_parts", "Set `parts = false`, and retry."),
    (20086,): _ErrorRule("collection_refused", "Add the video to the collection on the site."),
    (12002, 12052): _ErrorRule("comments_closed", "Open the video's comments, and retry."),
    (12016, 12025): _ErrorRule("comment_refused", "Post and pin a reworded set list, and retry."),
    (12029, 12030): _ErrorRule("pin_refused", "Unpin the comment that is pinned now, and retry."),
}


def failure(code: int, message: str) -> Declined | Unclear:
    """Return the error for a code. Server faults, duplicates and unknown codes are `Unclear`."""
    summary = f"Bilibili answered: {message or 'no'} (code {code})."
    for codes, (reason, advice, wait) in _ERROR_RULES.items():
        if code in codes:
            return Declined(reason, f"{summary} {advice}", retryable=wait is not None, wait=wait)
    return Unclear(summary)
