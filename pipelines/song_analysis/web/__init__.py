"""Songs in the console: the submit form, and a song's lines, corrections and exports."""

from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from pipelines.core.kind import Item
from pipelines.core.web import Fields, ItemPage, SubmitForm, Web
from pipelines.core.web.pages import FILE_HEADERS, Form, action, home_of, item_of
from pipelines.song_analysis import assembly, commands, exports, submission
from pipelines.song_analysis.exports.options import DEFAULTS
from pipelines.song_analysis.exports.sheet import play_along_script
from pipelines.song_analysis.exports.text import clock, cues, exact_clock, has_times
from pipelines.song_analysis.item_requests import CorrectRequest, RedoRequest
from pipelines.song_analysis.readings.display import reading_remark, ruby
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.result import Song
from resources.digest import digest
from resources.errors import Refused
from resources.home import Home
from resources.system.files import safe_name
from resources.text import printable

_LINES_PER_PAGE = 100
_CORRECTED_FIELDS = ("translation", "reading", "split", "word", "meaning", "note", "start", "end")


class SongPage(ItemPage):
    failed_states = ("failed", "retry_wait")

    def step_name(self, item: Fields, key: str) -> str:
        return f"line {int(key)}" if key.isdigit() else key

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
        song = Song.model_validate(item)
        pages = range(1, (len(song.lines) - 1) // _LINES_PER_PAGE + 2)
        page = next((n for n in pages if str(n) == request.query_params.get("page")), 1)
        timed = has_times(song)
        audio = SongRecord.load(tx, song.id).playable_audio()
        return {
            "song": song,
            # It changes with the recording, so that an open page replaces its player.
            "audio_version": audio and digest(str(audio)),
            "ends": {cue.line.number: cue.end_ms for cue in cues(song)},
            "clock": clock,
            "exact_clock": exact_clock,
            "lines": song.lines[(page - 1) * _LINES_PER_PAGE : page * _LINES_PER_PAGE],
            "pages": pages,
            "page": page,
            "ruby": ruby,
            "reading_remark": reading_remark,
            "formats": {n: f for n, f in exports.FORMATS.items() if timed or not f.needs_times},
        }


def submit_lyrics(home: Home, form: Form) -> Item:
    """Submit an uploaded file, pasted lyrics or a typed path, with any uploaded recording."""
    upload, lyrics = _upload(form, "file"), form.text("lyrics")
    given: dict[str, Path] = {}
    if recording := _upload(form, "recording"):
        exports.audio_type(*recording)
        if upload or lyrics or form.text("path"):
            given["audio"] = submission.keep_upload(home, *recording)
        else:  # Its tags may hold the lyrics.
            upload = recording
    if upload:
        return submission.submit_upload(
            home, *upload, form.parse(SongRequest, path=upload[1], **given)
        )
    if lyrics:
        request = form.parse(SongRequest, path=Path("-"), encoding=None, **given)
        return submission.submit_text(home, lyrics.encode(), "The pasted text", request)
    if not form.text("path"):
        raise Refused("Choose a lyric file, or paste the lyrics.")
    return submission.submit(home, form.parse(SongRequest, **given))


def _upload(form: Form, name: str) -> tuple[bytes, Path] | None:
    upload = form.data.get(name)
    if isinstance(upload, UploadFile) and upload.filename:
        return upload.file.read(), Path(printable(upload.filename))
    return None


def correct(request: Request, form: Form) -> str:
    home, item, number = home_of(request), item_of(request, "song"), request.path_params["line"]
    # The form comes filled in, and only what the person changed is a correction.
    typed = {name: form.text(name) for name in _CORRECTED_FIELDS}
    changed = {
        name: text for name, text in typed.items() if text and text != form.text(f"old_{name}")
    }
    pressed = {name: True for name in ("clear", "unsung") if form.flag(name)}
    if not (changed or pressed):
        raise Refused("Change the translation, or another field, first.")
    wanted = pressed or changed
    commands.correct(home, CorrectRequest.parse({"id": item.id, "line": number, **wanted}))
    return _line_address(item.id, number)


def redo(request: Request, form: Form) -> str:
    item, number = item_of(request, "song"), request.path_params["line"]
    commands.redo(home_of(request), RedoRequest(id=item.id, line=number, hint=form.text("hint")))
    return _line_address(item.id, number)


def export(request: Request) -> Response:
    """Render an export now, so that it holds every correction and every finished line."""
    item, name = item_of(request, "song"), request.path_params["format"]
    if name not in exports.FORMATS:
        raise HTTPException(404, f"The formats are {', '.join(exports.FORMATS)}.")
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
        raise HTTPException(404, "The song has no recording, or its file was moved.")
    with path.open("rb") as file:
        media_type = exports.audio_type(file.read(16), path)
    return FileResponse(path, headers=FILE_HEADERS, media_type=media_type)


def play_along(_request: Request) -> Response:
    """Serve the script that the song page shares with the study sheet."""
    return Response(play_along_script(), media_type="text/javascript")


def _line_address(song_id: str, number: int) -> str:
    return f"/items/{song_id}?page={(number - 1) // _LINES_PER_PAGE + 1}#line-{number}"


WEB = Web(
    pages={"song": SongPage()},
    routes=[
        action("/items/{id}/lines/{line:int}/correct", correct),
        action("/items/{id}/lines/{line:int}/redo", redo),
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
            submit_extra=submit_lyrics,
            upload_bytes=exports.MAX_AUDIO_MB * 1_000_000,
        )
    ],
)
