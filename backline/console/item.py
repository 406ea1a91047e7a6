"""An item's page, its files and its logs."""

from functools import partial
from pathlib import Path

import sqlalchemy as sa
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from backline.console.operations import OPERATIONS, offer
from pipelines.core import views
from pipelines.core.web import ItemPage, diagram
from pipelines.core.web.pages import FILE_HEADERS, home_of, item_of, render
from resources.logs.tables import LogStatus, log_files
from resources.translation import _

_HISTORY_SHOWN = 200
_LOG_BYTES_SHOWN = 500_000


def show_item(request: Request) -> Response:
    item = item_of(request)
    kind, state = item.kind.name, request.app.state
    page: ItemPage = state.pages.get(kind, ItemPage())
    with home_of(request).store.read() as tx:
        status = views.status(tx, item)
        fields = views.as_json(tx, status)
        kept = log_files.c.run_id.in_(fields["run_ids"]), log_files.c.status != LogStatus.PURGED
        context = {
            "progress": item.kind.lifecycle.progress(tx, [item.id]) if status.is_active else None,
            "logged": set(tx.scalars(sa.select(log_files.c.run_id).where(*kept))),
            **page.context(request, tx, fields),
        }
    return render(
        request,
        [f"{kind}.html", "item.html"],
        status=status,
        item=fields,
        offers={name: offer(request, name, status) for name in OPERATIONS},
        step_name=partial(page.step_name, fields),
        steps=page.summarize_steps(item.kind, fields),
        advice=state.advice.for_item(status),
        diagram=diagram.of(item.kind.machine, fields),
        history=fields["history"][::-1][:_HISTORY_SHOWN],
        files={name: Path(path) for name, path in status.files.items()},
        **context,
    )


def as_json(request: Request) -> Response:
    item = item_of(request)
    with home_of(request).store.read() as tx:
        return JSONResponse(views.as_json(tx, views.status(tx, item)), headers=FILE_HEADERS)


def download(request: Request) -> Response:
    """Serve one of the item's files. The address holds its name in that list, never a path."""
    item = item_of(request)
    with home_of(request).store.read() as tx:
        path = views.status(tx, item).files.get(request.path_params["name"])
    if path is None or Path(path).is_symlink() or not Path(path).is_file():
        raise HTTPException(404, _("There is no such file, or it has been moved."))
    return FileResponse(path, filename=Path(path).name, headers=FILE_HEADERS)


def log(request: Request) -> Response:
    home, item, run_id = home_of(request), item_of(request), request.path_params["run"]
    with home.store.read() as tx:
        logged = sa.select(log_files.c.name).filter_by(run_id=run_id)
        name = tx.scalar(logged) if run_id in views.run_ids(tx, item) else None
    if name is None or not (path := home.logs / name).is_file():
        raise HTTPException(404, _("There is no such log. Old logs are purged."))
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LOG_BYTES_SHOWN, 0))
        return PlainTextResponse(file.read().decode(errors="replace"), headers=FILE_HEADERS)


ROUTES = [
    Route("/items/{id}", show_item),
    Route("/items/{id}/files/{name}", download),
    Route("/items/{id}/logs/{run}", log),
    Route("/items/{id}/json", as_json),
]
