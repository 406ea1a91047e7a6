"""What the forms about a stream do: add it, approve it, change its options, and find its files."""

import pydantic
from starlette.requests import Request

from pipelines.core.kind import Item
from pipelines.core.request import InputPath, field
from pipelines.core.request import Request as FormRequest
from pipelines.core.web.messages import refusing_with_labels
from pipelines.core.web.pages import Form, action, home_of, item_of
from pipelines.stream_clips import commands, review
from pipelines.stream_clips.records import unchanged_sources
from pipelines.stream_clips.request import SOUND_OPTIONS, StreamRequest
from pipelines.stream_clips.web.media import stream_of
from pipelines.stream_clips.web.settings import has_login
from resources.errors import Refused, WorkError
from resources.home import Home
from resources.translation import N_, _

_CUTS = pydantic.TypeAdapter(list[review.Cut])


class MoveRequest(FormRequest):
    place: InputPath = field(
        N_("The file, or the folder that it is in."), label=N_("Where the recording is now")
    )


def add(home: Home, form: Form) -> Item:
    """Add a recording. The form's `review` is ticked from the start, so a chosen `hold` wins."""
    is_reviewed = form.flag("review") and not form.text("hold")
    return _submit(home, form.parse(StreamRequest, review=is_reviewed))


def _submit(home: Home, request: StreamRequest) -> Item:
    if "bilibili" in request.publish and not request.dry_run and not has_login(home.settings):
        raise Refused(_("Log in to Bilibili first, under “Bilibili and transcribing”."))
    with refusing_with_labels(StreamRequest):
        return commands.submit_written(home, request)


def approve(request: Request, form: Form) -> str:
    item = item_of(request, "stream")
    try:
        cuts = _CUTS.validate_json(form.text("songs") or "")
    except pydantic.ValidationError:
        raise Refused(_("The songs must be a JSON list, each with start_ms and end_ms.")) from None
    review.approve(home_of(request), item, cuts, form.text("version") or "")
    return f"/items/{item.id}"


def change_options(request: Request, form: Form) -> str:
    """Submit the stream's own files again. A post that is new waits for an approval."""
    stream = stream_of(request)
    try:
        files = unchanged_sources(stream)
    except WorkError:
        raise Refused(
            _("The recording has been moved or changed. Say where it is first.")
        ) from None
    asked = form.parse(StreamRequest, path=files, join=True)
    if "bilibili" in set(asked.publish) - set(stream.destinations) and not asked.hold:
        asked = asked.model_copy(update={"hold": "always"})
    return f"/items/{_submit(home_of(request), asked).id}"


def add_as_new(request: Request, _form: Form) -> str:
    """Add the files as they are now, with this stream's options, and wait for a review."""
    stream = stream_of(request)
    kept = stream.request.model_dump(
        include={*SOUND_OPTIONS, "songbook", "model", "full_video", "to", "burn"}
    )
    kept |= {"publish": stream.destinations, "out": stream.request.library}
    files = [source.path for source in stream.request.sources]
    asked = StreamRequest.parse(kept | {"path": files, "join": True, "review": True})
    return f"/items/{_submit(home_of(request), asked).id}"


def relocate(request: Request, form: Form) -> str:
    item = item_of(request, "stream")
    commands.relocate(home_of(request), item, form.parse(MoveRequest).place)
    return f"/items/{item.id}"


ROUTES = [
    action("/items/{id}/approve", approve),
    action("/items/{id}/options", change_options),
    action("/items/{id}/add-as-new", add_as_new),
    action("/items/{id}/relocate", relocate),
]
