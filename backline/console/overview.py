"""The home page: what needs a person, all items, and the forms that add one."""

from dataclasses import asdict, replace
from pathlib import Path
from urllib.parse import urlencode

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backline.registry import ITEM_STATES, KINDS
from pipelines.agent_org import commands as tasks
from pipelines.core import listing
from pipelines.core.inbox import refused_files
from pipelines.core.listing import ItemFilter
from pipelines.core.web.pages import Form, action, home_of, render
from pipelines.song_analysis import commands as songs
from pipelines.stream_clips import commands as streams
from resources.errors import Refused
from resources.text import printable, storable

_PAGE = 25
_NEEDS_SHOWN = 6


def overview(request: Request) -> Response:
    asked = {
        name: storable(request.query_params.get(name, "")).strip() for name in asdict(ItemFilter())
    }
    wanted = ItemFilter(
        asked["kind"], asked["state"], asked["words"], bool(asked["needs_person"]), asked["after"]
    )
    is_plain = wanted == ItemFilter()
    with home_of(request).store.read() as tx:
        page = listing.page(tx, registry.kinds(), wanted, _PAGE)
        needs = is_plain and listing.page(
            tx, registry.kinds(), ItemFilter(needs_person=True), _NEEDS_SHOWN
        )
        refused = refused_files(tx)[:_NEEDS_SHOWN] if is_plain else []
    return render(
        request,
        "overview.html",
        page=page,
        needs=needs,
        refused=refused,
        wanted=wanted,
        is_plain=is_plain,
        kinds=[each.name for each in registry.kinds()],
        states=registry.item_states(),
        newest=wanted.after and _address(replace(wanted, after="")),
        older=page.more_after and _address(replace(wanted, after=page.more_after)),
    )


def _address(wanted: ItemFilter) -> str:
    return "/?" + urlencode({name: value for name, value in asdict(wanted).items() if value})


def submit_song(request: Request, form: Form) -> str:
    home, upload = home_of(request), form.data.get("file")
    options = songs.Options.of(home.settings, to=form.text("to"))
    if isinstance(upload, UploadFile) and upload.filename:
        name = Path(printable(upload.filename))
        item = songs.submit_text(home, upload.file.read(), name.name, options, title=name.stem)
    elif lyrics := form.text("lyrics"):
        item = songs.submit_text(home, lyrics.encode(), "The pasted text", options)
    else:
        raise Refused("Choose a lyric file, or paste the lyrics.")
    return f"/items/{item.id}"


def submit_stream(request: Request, form: Form) -> str:
    home = home_of(request)
    options = streams.Options.of(
        home.settings,
        songbook=_path(form, "songbook") if form.text("songbook") else None,
        review=form.flag("review"),
        publish=form.text("publish"),
    )
    return f"/items/{streams.submit(home, [_path(form, 'path')], options).id}"


def submit_task(request: Request, form: Form) -> str:
    home = home_of(request)
    asked = tasks.request_for(
        home,
        form.text("goal") or "",
        _path(form, "repo"),
        test=form.text("test"),
        setup=form.text("setup"),
        agent=form.text("agent"),
        merge=form.flag("merge"),
    )
    return f"/items/{tasks.submit(home, asked).id}"


def _path(form: Form, name: str) -> Path:
    """File managers copy a path with quotes around it."""
    if not (typed := (form.text(name) or "").strip("\"'")) or "\0" in typed:
        raise Refused(f"Give the {name}, as a path on the computer that runs Backline.")
    return Path(typed).expanduser() if typed.startswith("~/") else Path(typed)


ROUTES = [
    Route("/", overview),
    action("/songs", submit_song),
    action("/streams", submit_stream),
    action("/tasks", submit_task),
]
