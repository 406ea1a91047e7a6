"""The forms that submit a song, or give one its recording. Each input is used or refused."""

from pathlib import Path
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.requests import Request

from pipelines.core.kind import Item
from pipelines.core.web.messages import refusing_with_labels
from pipelines.core.web.pages import Form, home_of, item_of
from pipelines.song_analysis import exports, submission
from pipelines.song_analysis.glossary import parse_glossary
from pipelines.song_analysis.request import SongRequest
from resources.errors import Refused
from resources.home import Home
from resources.llm.providers import choose_model
from resources.lyric_files.tracks import is_audio
from resources.text import printable
from resources.translation import _

_NO_PATH = Path("-")


class _File(NamedTuple):
    """An upload, or a typed path, which has no `data`."""

    path: Path
    data: bytes | None = None

    def __str__(self) -> str:
        return self.path.name


def submit_lyrics(home: Home, form: Form) -> Item:
    """Submit pasted lyrics, an uploaded file or a typed path, with any recording and glossary."""
    with refusing_with_labels(SongRequest):
        request = form.parse(SongRequest, **({} if form.text("path") else {"path": _NO_PATH}))
        lyrics, recording = _lyrics_and_recording(form, request)
        glossary = _one_of(
            _files(form, "glossary_file", request.glossary),
            _("There are two glossaries: {first} and {second}. Remove one of them."),
        )
        if glossary and glossary.data is not None:
            parse_glossary(glossary.data, glossary.path)  # So that a refusal has its name.
        if request.align and not (recording or _may_have_recording(lyrics)):
            raise Refused(_("Choose the song's recording, or untick “Time the lines”."))
        is_guided = request.level or request.instructions
        if is_guided and choose_model(home.settings, request.model) is None:
            raise Refused(
                _("A level and instructions need a model. Set a provider, or leave them empty.")
            )
        paths = {
            "audio": recording and _recording_path(home, recording),
            "glossary": glossary and _saved(home, glossary),
        }
        request = request.model_copy(update=paths)
        if isinstance(lyrics, str):
            request = request.model_copy(update={"encoding": None})  # The browser has decoded it.
            return submission.submit_text(home, lyrics.encode(), _("The pasted text"), request)
        if lyrics.data is None:
            return submission.submit_file(home, lyrics.path, request)
        return submission.submit_upload(home, lyrics.data, lyrics.path, request)


def _lyrics_and_recording(form: Form, request: SongRequest) -> tuple[_File | str, _File | None]:
    """Tell which input is which. Audio with no other lyrics must have them in its tags."""
    files = _files(form, "file", None if request.path == _NO_PATH else request.path)
    recordings = _files(form, "recording", request.audio)
    pasted = form.text("lyrics")
    tracks = [each for each in files if is_audio(each.path)]
    if pasted or len(tracks) < len(files):
        files, recordings = [each for each in files if each not in tracks], tracks + recordings
    recording = _one_of(
        recordings, _("There are two recordings: {first} and {second}. Remove one of them.")
    )
    two = _("There are two sets of lyrics: {first} and {second}. Remove one of them.")
    file = _one_of(files, two)
    if file and pasted:
        raise Refused(two.format(first=file, second=_("the pasted text")))
    if lyrics := file or pasted:
        return lyrics, recording
    if recording is None:
        raise Refused(_("Choose a lyric file, or paste the lyrics."))
    if recording.data is not None:
        exports.audio_type(recording.data, recording)
    return recording, None


def _may_have_recording(lyrics: _File | str) -> bool:
    """True for audio, and for a typed path, which may have audio beside it."""
    return isinstance(lyrics, _File) and (lyrics.data is None or is_audio(lyrics.path))


def _files(form: Form, upload_name: str, typed: Path | None) -> list[_File]:
    found = [
        _File(Path(printable(each.filename)), each.file.read())
        for each in form.data.getlist(upload_name)
        if isinstance(each, UploadFile) and each.filename
    ]
    return [*found, _File(typed)] if typed else found


def _one_of(files: list[_File], refusal: str) -> _File | None:
    if len(files) > 1:
        raise Refused(refusal.format(first=files[0], second=files[1]))
    return files[0] if files else None


def _recording_path(home: Home, recording: _File) -> Path:
    if recording.data is not None:
        exports.audio_type(recording.data, recording)
    return _saved(home, recording)


def _saved(home: Home, file: _File) -> Path:
    if file.data is None:
        return file.path.absolute()
    return submission.keep_upload(home, file.data, file.path)


def set_recording(request: Request, form: Form) -> str:
    """Attach a recording, time the lines from one, or with neither, give up a failed timing."""
    home, item = home_of(request), item_of(request, "song")
    uploads, align = _files(form, "recording", None), form.flag("align")
    if not (uploads or align or form.flag("untimed")):
        raise Refused(_("Choose the song's recording first."))
    recording = _recording_path(home, uploads[0]) if uploads else None
    with refusing_with_labels(SongRequest):
        submission.set_recording(home, item, recording, align=align)
    return f"/items/{item.id}"


def translate(request: Request, _form: Form) -> str:
    song = submission.submit_with_model(home_of(request), item_of(request, "song"))
    return f"/items/{song.id}"
