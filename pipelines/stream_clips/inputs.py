"""Loads what the steps work on: the recording, its audio, chat, songbook and transcript."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.naming.chat import ChatMessage, read_chat
from pipelines.stream_clips.naming.songbook import Songbook, read_songbook
from pipelines.stream_clips.records import Stream, unchanged_sources
from pipelines.stream_clips.step_record import StreamContext
from pipelines.stream_clips.tables import transcript_chunks
from resources.media.index import INDEXING_SHARE
from resources.media.pcm import RATE, Pcm
from resources.media.sound import extract_sound
from resources.media.timeline import Timeline
from resources.progress import ProgressCallback, part_of
from resources.speech.cues import SpeechCue
from resources.system import disk

chunks = transcript_chunks.c
FEATURE = np.dtype("<f2")
_FEATURES_PER_SECOND = 768


def load_audio(ctx: StreamContext, on_progress: ProgressCallback) -> Pcm:
    """Return the recording's audio, extracting it if it is missing."""
    path = ctx.scratch / "sound.pcm"
    if path.exists():
        return Pcm(path)
    timeline = open_timeline(ctx.stream, part_of(on_progress, 0, INDEXING_SHARE))
    ctx.scratch.mkdir(parents=True, exist_ok=True)
    disk.require_room(ctx.scratch, round(timeline.end * RATE) * 2)
    return extract_sound(timeline, path, part_of(on_progress, INDEXING_SHARE, 1))


def open_timeline(stream: Stream, on_progress: ProgressCallback) -> Timeline:
    """Index the recording's files. Raise `WorkError` if one is missing or has changed."""
    paths, track = unchanged_sources(stream), stream.request.sound_track
    return Timeline.of(paths, on_progress, sound_track=track, known_ms=stream.duration_ms)


def load_songbook(stream: Stream, warn: Callable[[str], None]) -> Songbook | None:
    songbook = read_songbook(path) if (path := stream.request.songbook) else None
    if skipped := songbook and songbook.skipped:
        warn(" ".join([f"Songbook files that cannot be used: {len(skipped)}.", *skipped[:3]]))
    return songbook


def load_chat(timeline: Timeline, warn: Callable[[str], None]) -> list[ChatMessage]:
    """Return the messages in each fragment's chat file, with times on the timeline."""
    chats = (read_chat(each.path, round(each.zero * 1000), warn) for each in timeline.fragments)
    return [message for chat in chats for message in chat]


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
