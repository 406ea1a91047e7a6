"""Streams in the console: the submit form, and a stream's steps, review editor and clips."""

import pydantic
import sqlalchemy as sa
from starlette.requests import Request

from pipelines.core.web import Fields, ItemPage, SubmitForm, Web
from pipelines.core.web.pages import Form, action, home_of, item_of
from pipelines.stream_clips import commands, review
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import RUN_ORDER
from pipelines.stream_clips.web import media
from resources.errors import Refused

_CUTS = pydantic.TypeAdapter(list[review.Cut])


class StreamPage(ItemPage):
    failed_states = ("failed_manual", "failed_retryable")

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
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


WEB = Web(
    pages={"stream": StreamPage()},
    routes=[action("/items/{id}/approve", approve), *media.ROUTES],
    forms=[
        SubmitForm(
            "/streams", "Clip a stream", "Clip", StreamRequest, commands.submit, "stream_form.html"
        )
    ],
)
