"""Call Bilibili with the user's login cookies, and classify its errors."""

import asyncio
import json
import logging
import re
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote, urlsplit

import httpx2
from pydantic import ValidationError

from resources.errors import Refused, WorkError
from resources.fault_points import Point, around
from resources.frozen import Frozen
from resources.http_client import BoundedClient
from resources.lyric_files import decode_file
from resources.progress import ProgressCallback
from resources.reply_limits import MAX_PAGES, oversized_field
from resources.settings import Settings
from resources.system.files import resolve_path
from resources.text import json_or_text

SETTING = "BACKLINE_BILIBILI_COOKIES"

_NEEDED = ("SESSDATA", "bili_jct")
_FORWARDED = (*_NEEDED, "DedeUserID", "DedeUserID__ckMd5", "buvid3")
_FORMS = "biliup's cookies.json, a Netscape cookies.txt, or a Cookie header"
_OWN_DOMAIN = re.compile(r"(\.?(www|api|member))?\.?bilibili\.com", re.IGNORECASE)
# Any space divides the columns, because editors and chat programs turn tabs into spaces.
_NETSCAPE_ROW = re.compile(
    r"^ *(?:#HttpOnly_)?([^#\s]\S*)\s+(?:TRUE|FALSE)\s+\S+\s+(?:TRUE|FALSE)\s+"
    r"(?:[-\d.]+\s+)?(\S+)[ \t]+(\S+)",
    re.MULTILINE | re.IGNORECASE,
)
_HEADER_PAIR = re.compile(r"""(\w+) *= *"?([^;\s"']+)""")

LOGGED_OUT = -101
BLOCKED = -412

_POLL_SECONDS = 0.25
_TIMEOUT = httpx2.Timeout(60, connect=20)
# For a whole request. It allows for a chunk of a video on a slow line.
_REQUEST_SECONDS = 1800
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Backline)",
    "Referer": "https://www.bilibili.com/",
}

_CODES_OF_STATUSES = {401: LOGGED_OUT, 403: -403, 406: 406, 412: BLOCKED, 429: -509}
_SHORTEST_SECRET = 6

_Result = TypeVar("_Result")
_Reply = TypeVar("_Reply", bound=Frozen)


def read_cookies(settings: Settings) -> dict[str, str]:
    """Return only the cookies that Bilibili needs. Errors never show a value."""
    given = settings.bilibili_cookies.get_secret_value() if settings.bilibili_cookies else ""
    if not (given := given.strip()):
        raise WorkError("cookies_missing", f"Bilibili needs a login. Set {SETTING} to {_FORMS}.")
    if any(f"{name}=" in given for name in _NEEDED):
        return parse_cookies(given, SETTING)
    path = resolve_path(settings.start_folder, given)
    # What does not look like a file name may be a secret that was pasted in its place.
    name = str(path) if path.suffix in (".json", ".txt") else f"The file that {SETTING} names"
    try:
        return parse_cookies(decode_file(path, name, strict=False), name)
    except OSError as error:
        message = f"{name} cannot be read: {error.strerror}. Set {SETTING} to {_FORMS}."
        raise WorkError("cookies_missing", message) from None
    except Refused:
        raise _unusable(name, "is not a small text file") from None


def parse_cookies(content: str, name: str) -> dict[str, str]:
    """Return the login's cookies from any of the usual forms. Errors call the text `name`."""
    try:
        found = {
            # Some exporters undo the escapes, and a header cannot carry the result.
            cookie: quote(value, safe="%*!$&'()+/:=@")
            for domain, cookie, value in _entries(content.strip())
            if cookie in _FORWARDED and value and _OWN_DOMAIN.fullmatch(domain)
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _unusable(name, "is damaged, or is JSON of another kind") from None
    if missing := [cookie for cookie in _NEEDED if cookie not in found]:
        raise _unusable(name, f"has no {' or '.join(missing)} cookie of bilibili.com")
    return found


def _entries(content: str) -> Iterator[tuple[str, str, str]]:
    """Each cookie's domain, name and value."""
    if content.startswith(("{", "[")):
        document = json.loads(content)
        if isinstance(document, dict):
            document = document.get("cookie_info", document)["cookies"]
        for each in document:
            yield each.get("domain", "bilibili.com"), each["name"], each["value"]
    elif rows := _NETSCAPE_ROW.findall(content):
        yield from rows
    else:
        for name, value in _HEADER_PAIR.findall(content):
            yield "bilibili.com", name, value


def _unusable(name: str, fault: str) -> WorkError:
    advice = f"Log in to Bilibili and save the cookies again, as {_FORMS}."
    return WorkError("cookies_unusable", f"{name} {fault}. {advice}")


class Declined(WorkError):
    """The request certainly had no effect, so it may be made again."""


class Unclear(WorkError):
    """The request may have taken effect. A read can be repeated; a write must be looked for."""

    def __init__(self, message: str) -> None:
        super().__init__("site_trouble", message, retryable=True)


def page_numbers() -> Iterator[int]:
    """Count a list's pages, and raise at the limit: a list that was cut short proves nothing."""
    yield from range(1, MAX_PAGES + 1)
    raise Unclear(f"A list on Bilibili has not ended after {MAX_PAGES:,} pages.")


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
    (21001,): _ErrorRule(
        "request_refused",
        "Check `title`, `cover`, `source` and `publish_after_hours` in [bilibili], and retry.",
    ),
    (21002,): _ErrorRule(
        "bad_settings", "Change `category` or `human_type2` in [bilibili], and retry."
    ),
    (21005,): _ErrorRule("bad_settings", "Change `tags` in [bilibili], and retry."),
    (21010,): _ErrorRule("bad_settings", "Change `description` in [bilibili], and retry."),
    (21012,): _ErrorRule(
        "title_repeated", "Another video has this title. Change `title` in [bilibili], and retry."
    ),
    (-404,): _ErrorRule("not_found", "Check that it still exists and belongs to this account."),
    (21058,): _ErrorRule("too_many_parts", "Set `parts = false`, and retry."),
    (20086,): _ErrorRule("collection_refused", "Add the video to the collection on the site."),
    (12002, 12052): _ErrorRule("comments_closed", "Open the video's comments, and retry."),
    (12016, 12025): _ErrorRule("comment_refused", "Post and pin a reworded set list, and retry."),
    (12029, 12030): _ErrorRule("pin_refused", "Unpin the comment that is pinned now, and retry."),
}


def failure(code: int, message: str) -> Declined | Unclear:
    """Return the error for a code. Server faults and unknown codes are `Unclear`."""
    summary = f"Bilibili answered: {message or 'no'} (code {code})."
    for codes, (reason, advice, wait) in _ERROR_RULES.items():
        if code in codes:
            return Declined(reason, f"{summary} {advice}", retryable=wait is not None, wait=wait)
    return Unclear(summary)


class Connection:
    """HTTP for one step. `run` blocks on a request, which the progress callback can abort."""

    def __init__(self, on_progress: ProgressCallback) -> None:
        self.share = 0.0
        self._watch = on_progress
        self._client = BoundedClient(_REQUEST_SECONDS, timeout=_TIMEOUT)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        logging.getLogger("httpx2").addFilter(_hide_csrf)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._runner.run(self._client.aclose())

    def report_progress(self) -> None:
        self._watch(self.share)

    def run(
        self, work: Coroutine[Any, Any, _Result], on_poll: Callable[[], None] = lambda: None
    ) -> _Result:
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        try:
            # Do not call the callback once there is a reply: if it raised, the reply would be lost.
            while not loop.run_until_complete(asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
                on_poll()
                self.report_progress()
        finally:
            task.cancel()
            loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        return task.result()

    async def send(
        self, method: str, url: str, headers: dict[str, str], **content: Any
    ) -> httpx2.Response:
        # Not built by the client, which would add the cookies that earlier replies set.
        request = httpx2.Request(method, url, headers=_HEADERS | headers, **content)
        # An exception's text can quote the request, so only its type is reported.
        try:
            with nullcontext() if method == "GET" else around(Point.SITE_WRITE):
                return await self._client.send(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            message = f"{request.url.host} cannot be reached. Check the network."
            raise Declined("unreachable", message, retryable=True, wait=30) from None
        except httpx2.HTTPError as error:
            raise Unclear(f"{request.url.host} did not answer ({type(error).__name__}).") from None


def json_object(response: httpx2.Response) -> dict[str, Any]:
    """Return the body as a JSON object, or {} for anything else, such as an error page."""
    body = json_or_text(response.text)
    return body if isinstance(body, dict) else {}


def _hide_csrf(record: logging.LogRecord) -> bool:
    """Redact the CSRF cookie's value from the URLs that the HTTP library logs."""
    record.msg, record.args = re.sub(r"csrf=[^&\s]+", "csrf=…", record.getMessage()), ()
    return True


class _Login(Frozen):
    mid: int | None = None


class Api:
    """Calls the only two hosts that get the cookies. Each call names the model of its reply."""

    def __init__(self, connection: Connection, cookies: Mapping[str, str], url: str | None) -> None:
        self.connection = connection
        self.main = (url or "https://api.bilibili.com").rstrip("/")
        self.member = (url or "https://member.bilibili.com").rstrip("/")
        self.scheme = urlsplit(self.member).scheme
        self._cookies = cookies
        self._csrf = {"csrf": cookies["bili_jct"]}

    def account(self) -> int:
        """Return the id of the logged-in account."""
        if not (mid := self.get(_Login, f"{self.main}/x/web-interface/nav").mid):
            raise failure(LOGGED_OUT, "not logged in")
        return mid

    def get(self, reply: type[_Reply], url: str, **query: str | int) -> _Reply:
        return self._call(reply, "GET", url, params=query)

    def post_form(self, reply: type[_Reply], url: str, **form: str | int) -> _Reply:
        return self._call(reply, "POST", url, data=form | self._csrf)

    def post_json(
        self, reply: type[_Reply], url: str, body: dict[str, Any], **query: int
    ) -> _Reply:
        return self._call(reply, "POST", url, params=query | self._csrf, json=body | self._csrf)

    def without_cookies(self, text: str) -> str:
        for value in self._cookies.values():
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, "…").replace(unquote(value), "…")
        return text

    def _call(self, reply: type[_Reply], method: str, url: str, **content: Any) -> _Reply:
        # Check for a stop only before reads. One between a write's intent and its request would
        # make the result unclear.
        if method == "GET":
            self.connection.report_progress()
        headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in self._cookies.items())}
        response = self.connection.run(self.connection.send(method, url, headers, **content))
        body, status = json_object(response), response.status_code
        code = body.get("code") or _CODES_OF_STATUSES.get(status)
        if isinstance(code, int) and status < 500:
            text = str(body.get("message") or body.get("info") or f"HTTP {status}")
            raise failure(code, self.without_cookies(text)[:300])
        where = urlsplit(url).path
        if not response.is_success or not (body.get("code") == 0 or body.get("OK") == 1):
            raise Unclear(f"Bilibili gave no usable answer at {where} (HTTP {status}).")
        try:
            answer = reply.model_validate(body.get("data") or body)
        except ValidationError:
            raise Unclear(f"Bilibili's answer at {where} has an unknown form.") from None
        if oversized := oversized_field(answer.model_dump()):
            raise Unclear(f"In Bilibili's answer at {where}, {oversized}.")
        return answer
