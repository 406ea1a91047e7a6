"""Streams in the console: their forms, pages and media, and the recorders' webhooks."""

from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from pipelines.core.web import SubmitForm, Web
from pipelines.core.web.pages import home_of
from pipelines.stream_clips import commands, recorder_events
from pipelines.stream_clips.recorder_events import OutsideFolders, RecorderEvent
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.web import forms, media, settings
from pipelines.stream_clips.web.page import StreamPage, step_labels
from resources.errors import Refused


def webhook(path: str, parse: Callable[[bytes], RecorderEvent | None]) -> Route:
    """A recorder's route. It answers in plain text, which the recorder writes to its log."""

    def receive(request: Request, body: bytes) -> Response:
        try:
            if event := parse(body):
                recorder_events.record(home_of(request), event)
        except Refused as error:
            return PlainTextResponse(str(error), 403 if isinstance(error, OutsideFolders) else 400)
        return Response(status_code=204)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(receive, request, await request.body())

    return Route(path, endpoint, methods=["POST"])


WEB = Web(
    pages={"stream": StreamPage()},
    routes=[
        *forms.ROUTES,
        *media.ROUTES,
        *settings.ROUTES,
        webhook("/webhooks/bililiverecorder", recorder_events.from_bililive_recorder),
        webhook("/webhooks/blrec", recorder_events.from_blrec),
    ],
    forms=[
        SubmitForm(
            "/streams",
            "Clip a stream",
            "Clip",
            StreamRequest,
            commands.submit_written,
            "stream_form.html",
            forms.add,
        )
    ],
    template_globals={"step_choices": step_labels},
)
