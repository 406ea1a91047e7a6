"""Loads what the steps work on: the recording, its audio and its transcript."""

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.naming.chat import ChatMessage, read_chat
from pipelines.stream_clips.records import joined_file, unchanged_sources
from pipelines.stream_clips.step_record import StreamContext
from pipelines.stream_clips.tables import transcript_chunks
from resources.media import containers, cutting
from resources.media.containers import Recording
from resources.media.pcm import RATE, Pcm
from resources.media.previews import RecordingPreview
from resources.media.sound import extract_sound
from resources.progress import ProgressCallback, part_of
from resources.speech.cues import SpeechCue
from resources.system import disk

chunks = transcript_chunks.c
FEATURE = np.dtype("<f2")
_FEATURES_PER_SECOND = 768


def load_audio(
    ctx: StreamContext, on_progress: ProgressCallback, recording: Recording | None = None
) -> Pcm:
    """Return the recording's audio, extracting it if it is missing."""
    path = ctx.scratch / "sound.pcm"
    if path.exists():
        return Pcm(path)
    several = len(ctx.stream.request.sources) > 1
    recording = recording or open_recording(ctx, part_of(on_progress, 0, 0.5))
    ctx.scratch.mkdir(parents=True, exist_ok=True)
    disk.require_room(ctx.scratch, (recording.duration_ms or 0) * RATE // 1000 * 2)
    return extract_sound(recording, path, part_of(on_progress, 0.5, 1) if several else on_progress)


def open_recording(ctx: StreamContext, on_progress: ProgressCallback) -> Recording:
    """Open the recording as one file, joining its fragments if it has several."""
    if joined := joined_file(ctx.scratch):
        return containers.probe(joined)
    parts = [containers.probe(path) for path in unchanged_sources(ctx.stream)]
    if len(parts) == 1:
        return parts[0]
    ctx.scratch.mkdir(parents=True, exist_ok=True)
    paths = [part.path for part in parts]
    disk.require_room(ctx.scratch, sum(path.stat().st_size for path in paths))
    return containers.probe(cutting.join(paths, ctx.scratch / "joined", on_progress))


def load_chat(ctx: StreamContext) -> list[ChatMessage]:
    """Return the messages in the chat file of each fragment, on the recording's timeline."""
    paths = [source.path for source in ctx.stream.request.sources]
    if not any(path.with_suffix(".xml").is_file() for path in paths):
        return []
    parts = RecordingPreview.of(paths, part_of(ctx.watch, 1, 1)).parts
    starts = (round((at - part.start) * 1000) for at, part in parts)
    return [each for fragment in zip(paths, starts, strict=True) for each in read_chat(*fragment)]


def load_transcript(ctx: StreamContext) -> tuple[list[SpeechCue], NDArray[np.float16]]:
    """Return all cues, hallucinations included, and the sound features of every second."""
    cues: list[SpeechCue] = []
    sound = bytearray()
    query = transcript_chunks.select().filter_by(task_id=ctx.stream.id).order_by(chunks.start_ms)
    with ctx.lease.home.store.read() as tx:
        for row in tx.execute(query):
            cues += map(SpeechCue.model_validate, row.cues)
            sound += row.sound or b""
    return cues, np.frombuffer(sound, FEATURE).reshape(-1, _FEATURES_PER_SECOND)
