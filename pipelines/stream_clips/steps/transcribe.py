"""transcribe: the recording's words, saved chunk by chunk so that a kill loses one at most."""

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from pipelines.stream_clips import detection
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.steps.ingest import sound_of
from pipelines.stream_clips.tables import transcript_chunks
from resources import speech
from resources.progress import part_of
from resources.speech.cues import SpeechCue
from resources.system.files import write_atomic

chunks = transcript_chunks.c
_ABOUT_A_CHUNK_MS = 120_000
_FEATURE = np.dtype("<f2")
_FEATURES_PER_SECOND = 768


def transcribe(job: StreamContext) -> StepResult:
    waiting = part_of(job.watch, 0, 0)
    audio = sound_of(job, waiting)
    with job.lease.home.store.read() as tx:
        done_ms = (
            tx.scalar(sa.select(sa.func.max(chunks.end_ms)).filter_by(task_id=job.stream.id)) or 0
        )
    total_ms = audio.duration_ms
    transcriber = None
    while done_ms < total_ms:
        transcriber = transcriber or speech.open_transcriber(job.lease.home.settings, waiting)
        end_ms = min(done_ms + _ABOUT_A_CHUNK_MS, total_ms)
        chunk = transcriber.transcribe(
            audio, done_ms, part_of(job.watch, done_ms / total_ms, end_ms / total_ms)
        )
        row = {
            "task_id": job.stream.id,
            "start_ms": chunk.start_ms,
            "end_ms": chunk.end_ms,
            "cues": [cue.model_dump(exclude_none=True) for cue in chunk.cues],
            "sound": chunk.sound.astype(_FEATURE).tobytes(),
        }
        with job.lease.fenced() as tx:
            tx.execute(transcript_chunks.insert(), row)
        done_ms = chunk.end_ms
    path = job.results / "transcript.srt"
    write_atomic(path, speech.to_srt(detection.drop_hallucinations(*transcript_of(job))).encode())
    return StepResult(files={"transcript": path})


def transcript_of(job: StreamContext) -> tuple[list[SpeechCue], NDArray[np.float16]]:
    """All that Whisper wrote, invented text included, and the features of every second."""
    cues: list[SpeechCue] = []
    sound = bytearray()
    query = transcript_chunks.select().filter_by(task_id=job.stream.id).order_by(chunks.start_ms)
    with job.lease.home.store.read() as tx:
        for row in tx.execute(query):
            cues += map(SpeechCue.model_validate, row.cues)
            sound += row.sound or b""
    return cues, np.frombuffer(sound, _FEATURE).reshape(-1, _FEATURES_PER_SECOND)


def forget_sound(tx: sa.Connection, task_id: str) -> None:
    tx.execute(transcript_chunks.update().filter_by(task_id=task_id), {"sound": None})
