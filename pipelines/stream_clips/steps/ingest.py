"""ingest: make sure that the recording can be used, and take its sound out."""

import shutil
from pathlib import Path

from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.step_record import StepResult, StreamContext
from resources.errors import WorkError
from resources.media import cutting, probing
from resources.media.identity import content_id
from resources.media.index import index_of
from resources.media.pcm import RATE, Pcm
from resources.media.probing import Recording
from resources.media.sound import extract_sound
from resources.progress import ProgressCallback, part_of
from resources.system import disk

# Less than this is an index or a last packet.
_NOTED_SHARE = 0.1


def ingest(job: StreamContext) -> StepResult:
    recording = recording_of(job, part_of(job.watch, 0, 0.5))
    duration_ms = sound_of(job, job.watch, recording).duration_ms
    finished = part_of(job.watch, 1, 1)
    unread = 1 - index_of(recording.path, finished).last_position / recording.size_bytes
    note = f"The last {unread:.0%} of the file cannot be read, so it is used as far as it goes."
    return StepResult(
        values={"duration_ms": duration_ms}, message=note if unread > _NOTED_SHARE else None
    )


def sound_of(
    job: StreamContext, watch: ProgressCallback, recording: Recording | None = None
) -> Pcm:
    """Taken out again whenever it is missing. Pass `recording` if it is at hand."""
    path = job.scratch / "sound.pcm"
    if path.exists():
        return Pcm(path)
    several = len(job.stream.request.sources) > 1
    recording = recording or recording_of(job, part_of(watch, 0, 0.5))
    job.scratch.mkdir(parents=True, exist_ok=True)
    disk.require_room(job.scratch, (recording.duration_ms or 0) * RATE // 1000 * 2)
    return extract_sound(recording, path, part_of(watch, 0.5, 1) if several else watch)


def recording_of(job: StreamContext, watch: ProgressCallback) -> Recording:
    """The recording as one file. It is only ever read."""
    if joined := joined_in(job.scratch):
        return probing.probe(joined)
    parts = [probing.probe(path) for path in unchanged_sources(job.stream)]
    if len(parts) == 1:
        return parts[0]
    job.scratch.mkdir(parents=True, exist_ok=True)
    disk.require_room(job.scratch, sum(part.path.stat().st_size for part in parts))
    return probing.probe(cutting.join_fragments(parts, job.scratch / "joined", watch))


def joined_in(scratch: Path) -> Path | None:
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


def clear_scratch(job: StreamContext) -> None:
    shutil.rmtree(job.scratch, ignore_errors=True)
