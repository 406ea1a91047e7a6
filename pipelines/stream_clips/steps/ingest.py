"""The `ingest` step: checks that the recording is usable, and extracts its audio."""

import shutil
from pathlib import Path

from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.step_record import StepResult, StreamContext
from resources.errors import WorkError
from resources.media import containers, cutting
from resources.media.containers import Recording
from resources.media.identity import content_id
from resources.media.index import index_of
from resources.media.pcm import RATE, Pcm
from resources.media.sound import extract_sound
from resources.progress import ProgressCallback, part_of
from resources.system import disk

# A smaller unread share is only an index or a last packet, and gets no warning.
_WARN_SHARE = 0.1


def ingest(ctx: StreamContext) -> StepResult:
    recording = open_recording(ctx, part_of(ctx.watch, 0, 0.5))
    duration_ms = load_audio(ctx, ctx.watch, recording).duration_ms
    finished = part_of(ctx.watch, 1, 1)
    unread = 1 - index_of(recording.path, finished).last_position / recording.size_bytes
    note = f"The last {unread:.0%} of the file cannot be read, so only the rest is used."
    return StepResult(
        values={"duration_ms": duration_ms}, message=note if unread > _WARN_SHARE else None
    )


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


def joined_file(scratch: Path) -> Path | None:
    return next(scratch.glob("joined.*"), None)


def unchanged_sources(stream: Stream) -> list[Path]:
    for source in stream.request.sources:
        if not source.path.is_file():
            action = "If it was moved, run `backline stream` on it again."
            raise WorkError("recording_missing", f"{source.path} is gone.", next_action=action)
        if content_id(source.path) != source.content_id:
            action = "Run `backline stream` on it as a new recording."
            raise WorkError("recording_changed", f"{source.path} has changed.", next_action=action)
    return [source.path for source in stream.request.sources]


def clear_scratch(ctx: StreamContext) -> None:
    shutil.rmtree(ctx.scratch, ignore_errors=True)
