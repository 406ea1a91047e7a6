"""What the page of a stream shows and does."""

from collections.abc import Mapping
from typing import Any

import pydantic
import sqlalchemy as sa
from starlette.requests import Request
from starlette.routing import Route

from pipelines.core.web.pages import Form, action, home_of, item_of
from pipelines.stream_clips import commands, review
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.states import RUN_ORDER
from pipelines.stream_clips.web import media
from resources.errors import Refused

_CUTS = pydantic.TypeAdapter(list[review.Cut])


def extra(request: Request, tx: sa.Connection, item: Mapping[str, Any]) -> Mapping[str, Any]:
    stream = Stream.load(tx, item["id"])
    listed = review.listed(stream)
    return {
        "stream_steps": sorted(item["steps"], key=lambda step: RUN_ORDER.index(step["name"])),
        "clips": [(n, song) for n, song in enumerate(stream.songs or (), 1) if song.clip],
        "listed": listed,
        "is_unapproved": listed and review.is_unapproved(stream, listed),
        "songs": listed and [song.model_dump(exclude={"named_by"}) for song in listed.songs],
        "recording": {
            "id": stream.id,
            "duration": stream.duration_ms,
            "stretches": [(s.start_ms, s.end_ms, s.sound) for s in stream.timeline or ()],
            "pieceMs": media.PIECE_MS,
            "shortest": review.SHORTEST_MS,
        },
        "longest_name": review.LONGEST_NAME,
    }


def approve(request: Request, form: Form) -> str:
    item = item_of(request, "stream")
    try:
        cuts = _CUTS.validate_json(form.text("songs") or "")
    except pydantic.ValidationError:
        raise Refused("The songs must be a JSON list, each with start_ms and end_ms.") from None
    commands.approve(home_of(request), item, cuts, form.text("version") or "")
    return f"/items/{item.id}"


ROUTES: list[Route] = [action("/items/{id}/approve", approve), *media.ROUTES]
