"""Rendering a page, and answering a form. Whatever goes into a template is escaped."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import jinja2
from babel.dates import format_timedelta
from markupsafe import Markup, escape
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from pipelines.core import request as requests
from pipelines.core.kind import Item, find
from pipelines.core.views import PlainStatus, Status
from resources import clock
from resources.errors import Refused
from resources.home import Home
from resources.runtime.run_server import request_dispatch
from resources.translation import N_, _, current_language

_HEADERS = {
    # Nothing inline and nothing from elsewhere, so that even unescaped text could do nothing.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# A file may hold anything that a user or a model wrote, so it gets no origin to act in.
FILE_HEADERS = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
# The header with which an open page asks for changes. Such a request must not use up a notice.
_POLL = "x-poll"
_NOTICE = "backline_notice"
# A cookie holds 4,096 bytes, and a quoted Chinese character takes nine.
_NOTICE_LENGTH = 400
PLAIN_STATUSES = {
    PlainStatus.QUEUED: N_("Waiting its turn"),
    PlainStatus.WORKING: N_("Working"),
    PlainStatus.WAITING: N_("Waiting"),
    PlainStatus.WAITING_FOR_BUDGET: N_("Waiting for budget"),
    PlainStatus.NEEDS_YOU: N_("Needs you"),
    PlainStatus.DONE: N_("Done"),
    PlainStatus.CANCELED: N_("Canceled"),
    PlainStatus.ENDED: N_("Stopped"),
}

R = TypeVar("R", bound=requests.Request)


@dataclass(frozen=True)
class Form:
    """A posted form. Browsers send line ends as CRLF, and a field that was left empty as ''."""

    data: FormData

    def text(self, name: str) -> str | None:
        value = self.data.get(name)
        return (value.replace("\r\n", "\n").strip() or None) if isinstance(value, str) else None

    def flag(self, name: str) -> bool:
        return name in self.data

    def parse(self, request: type[R], **overrides: Any) -> R:
        """Validate the form's fields as a request."""
        values: dict[str, Any] = {}
        for each in request.inputs():
            text = self.text(each.name)
            if each.type is bool:
                values[each.name] = self.flag(each.name)
            elif each.type is tuple and each.choices:
                values[each.name] = list(filter(None, self.data.getlist(each.name)))
            elif text and each.type in (Path, tuple):
                # File managers copy a path with quotes around it.
                paths = [line.strip().strip("\"'") for line in text.split("\n") if line.strip()]
                values[each.name] = paths if each.type is tuple else paths[0]
            else:
                values[each.name] = text
        labels = {each.name: _(each.label) for each in request.inputs()}
        return request.parse(values | overrides, labels=labels)

    def number(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        try:
            return float(text.removeprefix("$"))
        except ValueError:
            raise Refused(_("{text} is not a number.", text=repr(text))) from None


def action(path: str, do: Callable[[Request, Form], str]) -> Route:
    """A form's route. `do` runs on a thread, and returns the address to go to next."""

    def do_and_dispatch(request: Request, form: Form) -> str:
        address = do(request, form)
        request_dispatch(home_of(request))
        return address

    async def endpoint(request: Request) -> Response:
        async with request.form(max_part_size=6 * 2**20) as data:
            address = await run_in_threadpool(do_and_dispatch, request, Form(data))
        response = RedirectResponse(address, 303)
        if notice := getattr(request.state, "notice", None):
            text = quote(notice[:_NOTICE_LENGTH])
            response.set_cookie(_NOTICE, text, max_age=60, httponly=True, samesite="strict")
        return response

    return Route(path, endpoint, methods=["POST"])


def notify(request: Request, notice: str) -> None:
    """Show a sentence once, on the page to which a form's action leads."""
    request.state.notice = notice


def home_of(request: Request) -> Home:
    open_home: Callable[[], Home] = request.app.state.open_home
    return open_home()


def item_of(request: Request, kind: str | None = None) -> Item:
    """The item that the route's `{id}` names."""
    kinds = [each for each in request.app.state.kinds if kind in (None, each.name)]
    with home_of(request).store.read() as tx:
        try:
            return find(tx, kinds, request.path_params["id"])
        except Refused:
            problem = _("There is no such item. It may have been deleted.")
            raise HTTPException(404, problem) from None


def render(
    request: Request, template: str | list[str], status_code: int = 200, /, **context: Any
) -> Response:
    """Render a template, or the first of several that exists, with an ETag for polling."""
    url, known = request.url, request.headers.get("if-none-match")
    notice = unquote(request.cookies.get(_NOTICE, "")) if _POLL not in request.headers else ""
    shared = {
        "path": url.path,
        "address": f"{url.path}?{url.query}".removesuffix("?"),
        "dagster_url": request.app.state.dagster_url,
        "notice": notice,
        "language": current_language(),
    }
    html = (
        request.app.state.templates.get_or_select_template(template)
        .render(shared | context)
        .encode(errors="replace")
    )
    headers = {**_HEADERS, "ETag": f'"{hashlib.sha1(html).hexdigest()}"'}
    if status_code == 200 and known == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    response = HTMLResponse(html, status_code, headers)
    if notice:
        response.delete_cookie(_NOTICE)
    return response


def tone(status: Status) -> str:
    """The colour of a state: good, bad, attention, waiting, busy or quiet."""
    if status.needs_person:
        return "bad" if status.exit_code == 1 else "attention"
    if status.is_active:
        return "busy" if status.plain is PlainStatus.WORKING else "waiting"
    return "good" if status.exit_code == 0 else "quiet"


def _moment(value: datetime | str) -> datetime:
    return datetime.fromisoformat(value) if isinstance(value, str) else value


def _ago(value: datetime | str) -> str:
    ahead = _moment(value) - clock.now()
    if abs(seconds := ahead.total_seconds()) < 60:
        return _("in a moment") if seconds > 0 else _("just now")
    locale = current_language().locale
    return format_timedelta(ahead, threshold=1, add_direction=True, format="short", locale=locale)


def _markup(text: str, /, **values: object) -> Markup:
    """Translate for a page. A value is escaped, unless it is markup already."""
    return escape(_(text)).format(**values) if values else escape(_(text))


def _plural_markup(singular: str, plural: str, n: int, /, **values: object) -> Markup:
    text = current_language().translations.ngettext(singular, plural, n)
    return escape(text).format(n=n, **values)


def load_templates(folders: Sequence[Path]) -> jinja2.Environment:
    """Build the template environment over these folders."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"_": _markup, "ngettext": _plural_markup}
    templates.filters |= {
        "tone": tone,
        "plain": lambda status: _(PLAIN_STATUSES[status.plain]),
        "ago": _ago,
        "local": lambda value: clock.local(_moment(value)),
        "clock_time": clock.clock_time,
        "words": lambda code: str(code).replace("_", " "),
        "grouped": lambda number: f"{number:,}",
    }
    return templates
