"""The `song_detect` step: finds the songs, names them and writes the set list."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.stream_clips import damage, detection, lifecycle, set_list
from pipelines.stream_clips.corrections import Corrections, Heard, remember
from pipelines.stream_clips.inputs import (
    load_audio,
    load_chat,
    load_songbook,
    load_transcript,
    open_timeline,
)
from pipelines.stream_clips.naming.titles import name_songs, naming_question
from pipelines.stream_clips.records import FoundSong, Stream
from pipelines.stream_clips.renaming import named_again
from pipelines.stream_clips.songs import LeftOut, StreamSong
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.tables import transcript_chunks
from resources.errors import ErrorKind
from resources.limits.structured_model import StructuredModel
from resources.llm.errors import ModelError
from resources.media.pcm import Pcm
from resources.progress import part_of
from resources.speech.cues import SpeechCue
from resources.speech.windows import Sound
from resources.system.files import write_atomic

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

ClientFor = Callable[[str], "ModelClient"]


def song_detect(ctx: StreamContext, client_for: ClientFor) -> StepResult:
    """Find and name the songs, and write the set list."""
    cues, sound = load_transcript(ctx)
    notes: list[str] = []
    if ctx.stream.songs is None:
        _find_songs(ctx, cues, sound, notes.append)
    else:
        ctx = named_again(ctx, notes.append)
    with ctx.lease.home.store.read() as tx:
        stream = Stream.load(tx, ctx.stream.id)
    songs = list(stream.songs or ())
    if model := stream.request.model:
        _name_with_model(ctx, songs, cues, model, client_for)
    files = write_lists(ctx.results, songs, stream.left_out or ())
    return StepResult(files=files, message=" ".join(notes) or None)


def _find_songs(
    ctx: StreamContext, cues: Sequence[SpeechCue], sound: Sound, warn: Callable[[str], None]
) -> None:
    """Find, name and store the songs."""
    songbook = load_songbook(ctx.stream, warn)
    waiting = part_of(ctx.watch, 0, 0)
    timeline, audio = open_timeline(ctx.stream, waiting), load_audio(ctx, waiting)
    detect = partial(detection.detect, on_progress=ctx.watch)
    found = damage.detect_across_gaps(timeline, audio, sound, cues, detect)
    heard = _with_corrections(ctx, found, audio, cues)
    songs = [each.place for each in heard if isinstance(each.place, StreamSong)]
    left_out = [each.place for each in heard if isinstance(each.place, LeftOut)]
    songs = name_songs(songs, cues, songbook, load_chat(timeline, warn))
    named = [FoundSong(**song.model_dump()) for song in songs]
    with ctx.lease.fenced() as tx:
        lifecycle.save(tx, ctx.stream.id, songs=named, left_out=left_out, timeline=found.timeline)
        remember(tx, ctx.stream.id, heard)
        tx.execute(transcript_chunks.update().filter_by(task_id=ctx.stream.id), {"sound": None})
    (ctx.scratch / "sound.pcm").unlink(missing_ok=True)


def _with_corrections(
    ctx: StreamContext, found: detection.Detection, audio: Pcm, cues: Sequence[SpeechCue]
) -> list[Heard]:
    """Return all music that was found, in order, with a person's earlier corrections applied."""
    with ctx.lease.home.store.read() as tx:
        corrections = Corrections.before(tx, ctx.stream)
    places: list[StreamSong | LeftOut] = [*found.songs, *found.left_out]
    corrected = []
    for place in sorted(places, key=lambda each: each.start_ms):
        ctx.watch(1)
        heard = Heard.at(place, audio, cues)
        corrected.append(replace(heard, place=corrections.apply(heard, audio, ctx.watch)))
    return corrected


def write_lists(
    folder: Path, songs: Sequence[FoundSong], left_out: Sequence[LeftOut] = ()
) -> dict[str, Path]:
    """Write `songs.json`, and `songs.txt` unless it exists, since a person may have edited it."""
    text, data = folder / "songs.txt", folder / "songs.json"
    if not text.exists():
        write_atomic(text, set_list.to_text(lifecycle.plain(songs), left_out).encode())
    rows = [song.as_json() for song in songs]
    write_atomic(data, f"{json.dumps({'songs': rows}, ensure_ascii=False, indent=2)}\n".encode())
    return {lifecycle.SET_LIST: text, "songs_json": data}


def _name_with_model(
    ctx: StreamContext,
    songs: list[FoundSong],
    cues: Sequence[SpeechCue],
    model: str,
    client_for: ClientFor,
) -> None:
    """Ask about each unnamed song. An answer is saved with its cost, so none is paid twice."""
    model_calls, found = None, lifecycle.plain(songs)
    for index, song in enumerate(found):
        needs_title = not song.title and not songs[index].asked
        question = naming_question(song, cues, found) if needs_title else None
        if question is None:
            continue

        def save_answer(tx: sa.Connection, answer: StreamSong, index: int = index) -> None:
            songs[index] = FoundSong(**answer.model_dump(), asked=True)
            lifecycle.save(tx, ctx.stream.id, songs=songs)

        model_calls = model_calls or StructuredModel(ctx.lease, client_for(model), model)
        try:
            model_calls.ask(f"{ctx.stream.id}/song {index + 1}", question, save_answer)
        except ModelError as error:
            if error.kind is not ErrorKind.REJECTED:
                raise
            with ctx.lease.fenced() as tx:  # A song without a name is still a song.
                save_answer(tx, song)
