"""song_detect: find the songs, name them, and write the list that a person may correct."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.stream_clips import detection, lifecycle, naming, set_list
from pipelines.stream_clips.records import FoundSong
from pipelines.stream_clips.songs import StreamSong
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.steps.ingest import sound_of
from pipelines.stream_clips.steps.transcribe import forget_sound, transcript_of
from resources.errors import ErrorKind
from resources.limits.structured_model import StructuredModel
from resources.llm.errors import ModelError
from resources.progress import part_of
from resources.speech.cues import SpeechCue
from resources.system.files import write_atomic

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

ClientFor = Callable[[str], "ModelClient"]


def song_detect(job: StreamContext, client_for: ClientFor) -> StepResult:
    request, notes = job.stream.request, []
    cues, sound = transcript_of(job)
    songs = list(job.stream.songs or ())
    if job.stream.songs is None:
        songbook = naming.read_songbook(request.songbook) if request.songbook else None
        found = detection.detect(sound_of(job, part_of(job.watch, 0, 0)), sound, cues, job.watch)
        named = naming.name_songs(found.songs, cues, songbook)
        songs = [FoundSong(**song.model_dump()) for song in named]
        with job.lease.fenced() as tx:
            lifecycle.save(tx, job.stream.id, songs=songs, timeline=found.timeline)
            forget_sound(tx, job.stream.id)
        (job.scratch / "sound.pcm").unlink(missing_ok=True)
        if songbook and songbook.skipped:
            notes.append(f"Songbook files that cannot be used: {len(songbook.skipped)}.")
            notes += songbook.skipped[:3]
    if request.model:
        _ask_the_model(job, songs, cues, request.model, client_for)
    return StepResult(files=write_lists(job.results, songs), message=" ".join(notes) or None)


def write_lists(folder: Path, songs: Sequence[FoundSong]) -> dict[str, Path]:
    """An existing `songs.txt` is the person's to change, never ours."""
    text, data = folder / "songs.txt", folder / "songs.json"
    if not text.exists():
        write_atomic(text, set_list.to_text(lifecycle.plain(songs)).encode())
    rows = [song.as_json() for song in songs]
    write_atomic(data, f"{json.dumps({'songs': rows}, ensure_ascii=False, indent=2)}\n".encode())
    return {lifecycle.SET_LIST: text, "songs_json": data}


def _ask_the_model(
    job: StreamContext,
    songs: list[FoundSong],
    cues: Sequence[SpeechCue],
    model: str,
    client_for: ClientFor,
) -> None:
    """Each answer is saved with its cost, so that no song is asked about twice."""
    model_calls, found = None, lifecycle.plain(songs)
    for index, song in enumerate(found):
        is_open = not song.title and not songs[index].asked
        question = naming.naming_question(song, cues, found) if is_open else None
        if question is None:
            continue

        def keep(tx: sa.Connection, answer: StreamSong, index: int = index) -> None:
            songs[index] = FoundSong(**answer.model_dump(), asked=True)
            lifecycle.save(tx, job.stream.id, songs=songs)

        model_calls = model_calls or StructuredModel(job.lease, client_for(model), model)
        try:
            model_calls.ask(f"{job.stream.id}/song {index + 1}", question, keep)
        except ModelError as error:
            if error.kind is not ErrorKind.REJECTED:
                raise
            with job.lease.fenced() as tx:  # A song without a name is still a song.
                keep(tx, song)
