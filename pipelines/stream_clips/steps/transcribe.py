"""The `transcribe` step. It saves each chunk, so that a kill loses one chunk at most."""

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from pipelines.stream_clips import detection
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.steps.ingest import load_audio
from pipelines.stream_clips.tables import transcript_chunks
from resources import speech
from resources.progress import part_of
from resources.speech.cues import SpeechCue
from resources.system.files import write_atomic

chunks = transcript_chunks.c
_APPROXIMATE_CHUNK_MS = 120_000
_FEATURE = np.dtype("<f2")
_FEATURES_PER_SECOND = 768


def transcribe(ctx: StreamContext) -> StepResult:
    waiting = part_of(ctx.watch, 0, 0)
    audio = load_audio(ctx, waiting)
    with ctx.lease.home.store.read() as tx:
        done_ms = (
            tx.scalar(sa.select(sa.func.max(chunks.end_ms)).filter_by(task_id=ctx.stream.id)) or 0
        )
    total_ms = audio.duration_ms
    transcriber = None
    while done_ms < total_ms:
        transcriber = transcriber or speech.open_transcriber(ctx.lease.home.settings, waiting)
        end_ms = min(done_ms + _APPROXIMATE_CHUNK_MS, total_ms)
        chunk = transcriber.transcribe(
            audio, done_ms, part_of(ctx.watch, done_ms / total_ms, end_ms / total_ms)
        )
        row = {
            "task_id": ctx.stream.id,
            "start_ms": chunk.start_ms,
            "end_ms": chunk.end_ms,
            "cues": [cue.model_dump(exclude_none=True) for cue in chunk.cues],
            "sound": chunk.sound.astype(_FEATURE).tobytes(),
        }
        with ctx.lease.fenced() as tx:
            tx.execute(transcript_chunks.insert(), row)
        done_ms = chunk.end_ms
    path = ctx.results / "transcript.srt"
    write_atomic(path, speech.to_srt(detection.drop_hallucinations(*load_transcript(ctx))).encode())
    return StepResult(files={"transcript": path})


def load_transcript(ctx: StreamContext) -> tuple[list[SpeechCue], NDArray[np.float16]]:
    """Return all cues, hallucinations included, and the sound features of every second."""
    cues: list[SpeechCue] = []
    sound = bytearray()
    query = transcript_chunks.select().filter_by(task_id=ctx.stream.id).order_by(chunks.start_ms)
    with ctx.lease.home.store.read() as tx:
        for row in tx.execute(query):
            cues += map(SpeechCue.model_validate, row.cues)
            sound += row.sound or b""
    return cues, np.frombuffer(sound, _FEATURE).reshape(-1, _FEATURES_PER_SECOND)


def delete_sound_features(tx: sa.Connection, stream_id: str) -> None:
    tx.execute(transcript_chunks.update().filter_by(task_id=stream_id), {"sound": None})
