"""Songs in the console: a song's page, its exports and its recording."""

from urllib.parse import quote

import sqlalchemy as sa
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from pipelines.core.views import Status
from pipelines.core.web import Fields, ItemPage, SubmitForm, Web
from pipelines.core.web.pages import FILE_HEADERS, action, home_of, item_of
from pipelines.song_analysis import assembly, exports, lifecycle, submission
from pipelines.song_analysis.exports.options import DEFAULTS
from pipelines.song_analysis.exports.sheet import play_along_script
from pipelines.song_analysis.exports.text import clock, cues, exact_clock, has_times
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.web import forms, lines, wording
from resources.digest import digest
from resources.llm.providers import choose_model
from resources.system.files import safe_name
from resources.translation import _


class SongPage(ItemPage):
    failed_states = ("failed", "retry_wait")

    def step_name(self, item: Fields, key: str) -> str:
        return _("line {numbers}", numbers=int(key)) if key.isdigit() else _(wording.STEPS[key])

    def cancel_effect(self, status: Status) -> str:
        return _("It stops. Finished lines are kept, and a retry does the rest.")

    def delete_effect(self, status: Status) -> str:
        return _(
            "Its translations, your corrections and its history are removed for good. "
            "Your lyric file and your recording are not touched."
        )

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
        song = Song.model_validate(item)
        pages = range(1, (len(song.lines) - 1) // lines.PER_PAGE + 2)
        page = next((n for n in pages if str(n) == request.query_params.get("page")), 1)
        timed = has_times(song)
        audio = SongRecord.load(tx, song.id).playable_audio()
        align = lifecycle.align_step(tx, song.id)
        return {
            "song": song,
            # It changes with the recording, so that an open page replaces its player.
            "audio_version": audio and digest(str(audio)),
            "alignment_is_planned": bool(align and align.plan and align.state != "failed"),
            "can_translate": not song.model and choose_model(home_of(request).settings, None),
            "ends": {cue.line.number: cue.end_ms for cue in cues(song)},
            "corrections": lines.corrections_by_line(tx, song),
            "clock": clock,
            "exact_clock": exact_clock,
            "lines": song.lines[(page - 1) * lines.PER_PAGE : page * lines.PER_PAGE],
            "pages": pages,
            "page": page,
            "ruby": ruby,
            "formats": [n for n in wording.EXPORTS if timed or not exports.FORMATS[n].needs_times],
        }


def export(request: Request) -> Response:
    """Render an export now, so that it holds every correction and every finished line."""
    item, name = item_of(request, "song"), request.path_params["format"]
    if name not in exports.FORMATS:
        raise HTTPException(404, _("The formats are {names}.", names=", ".join(exports.FORMATS)))
    with home_of(request).store.read() as tx:
        song = assembly.assemble(tx, record := SongRecord.load(tx, item.id))
    audio = record.playable_audio()
    file = quote(f"{safe_name(song.title)}.{song.to}{exports.FORMATS[name].suffix}")
    headers = {**FILE_HEADERS, "Content-Disposition": f"attachment; filename*=utf-8''{file}"}
    options = record.export_options.get(name, DEFAULTS)
    content = exports.render(song, name, audio=audio, options=options)
    return Response(content, headers=headers, media_type="application/octet-stream")


def audio(request: Request) -> Response:
    item = item_of(request, "song")
    with home_of(request).store.read() as tx:
        path = SongRecord.load(tx, item.id).playable_audio()
    if path is None:
        raise HTTPException(404, _("The song has no recording, or its file was moved."))
    with path.open("rb") as file:
        media_type = exports.audio_type(file.read(16), path)
    return FileResponse(path, headers=FILE_HEADERS, media_type=media_type)


def play_along(_request: Request) -> Response:
    """Serve the script that the song page shares with the study sheet."""
    return Response(play_along_script(), media_type="text/javascript")


WEB = Web(
    pages={"song": SongPage()},
    routes=[
        action("/items/{id}/lines/{line:int}/correct", lines.correct),
        action("/items/{id}/lines/{line:int}/redo", lines.redo),
        action("/items/{id}/translate", forms.translate),
        # Below the form's path, where a request may be as large as a recording.
        action("/songs/{id}/recording", forms.set_recording),
        Route("/items/{id}/exports/{format}", export),
        Route("/items/{id}/audio", audio),
        Route("/songs/play-along.js", play_along),
    ],
    forms=[
        SubmitForm(
            "/songs",
            "Analyse a song",
            "Analyse",
            SongRequest,
            submission.submit,
            template="song_form.html",
            submit_extra=forms.submit_lyrics,
            upload_bytes=exports.MAX_AUDIO_MB * 1_000_000,
        )
    ],
    template_globals={"song_wording": wording, "max_audio_mb": exports.MAX_AUDIO_MB},
)
