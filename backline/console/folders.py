"""A folder's listing, from which a form's path is picked."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core.web.pages import home_of, render
from resources.system.files import resolve_path
from resources.text import printable, storable
from resources.translation import _

_MOST_SHOWN = 300


@dataclass(frozen=True)
class Entry:
    path: Path
    is_folder: bool


def browse(request: Request) -> Response:
    """List the nearest folder that exists at or above `path`: folders first, by name."""
    # Any site may link to a page, and Windows signs in to whichever host a path names.
    if request.headers.get("sec-fetch-mode") == "navigate":
        raise HTTPException(404)
    home = home_of(request)
    typed, words = (storable(request.query_params.get(each, "")) for each in ("path", "words"))
    places = [*home.settings.recorder_folders, Path.cwd(), Path.home(), *_drives()]
    wanted = resolve_path(Path.cwd(), typed.strip().strip("\"'")) if typed else places[0]
    folder = next(filter(os.path.isdir, (wanted, *wanted.parents)), Path.home())
    try:
        entries, problem = _entries(folder, words), None
    except OSError as error:
        entries, problem = [], _("This folder cannot be opened: {cause}.", cause=error.strerror)
    return render(
        request,
        "folder.html",
        places=dict.fromkeys(places),
        folder=folder,
        words=words,
        entries=entries[:_MOST_SHOWN],
        more=len(entries[_MOST_SHOWN:]),
        problem=problem,
    )


def _drives() -> list[Path]:
    mounted = (Path(each.mountpoint) for each in psutil.disk_partitions())
    return [path for path in mounted if path == path.parent]


def _entries(folder: Path, words: str) -> list[Entry]:
    """Hidden files are left out, and so are names that are not text, which no form can send."""
    with os.scandir(folder) as found:
        names = [each.name for each in found if words.casefold() in each.name.casefold()]
    shown = (name for name in names if name == printable(name) and not name.startswith("."))
    entries = [Entry(folder / name, os.path.isdir(folder / name)) for name in shown]  # noqa: PTH112
    return sorted(entries, key=lambda each: (not each.is_folder, each.path.name.casefold()))


ROUTES = [Route("/folders", browse)]
