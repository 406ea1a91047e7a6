"""The state machines of a stream and of each of its steps."""

from enum import StrEnum

from pipelines.stream_clips.tables import stream_steps, stream_tasks
from resources.store.machines import Machine


class StreamState(StrEnum):
    CREATED = "created"
    RUNNING = "running"
    TRANSCRIBED = "transcribed"
    SONGS_DETECTED = "songs_detected"
    SPLIT_DONE = "split_done"
    PUBLISHED = "published"
    COMMENTED = "commented"
    COLLECTION_SYNCED = "collection_synced"
    FAILED_RETRYABLE = "failed_retryable"
    FAILED_MANUAL = "failed_manual"


class StreamStepState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED_RETRYABLE = "failed_retryable"
    FAILED_MANUAL = "failed_manual"
    SKIPPED = "skipped"


class StepName(StrEnum):
    INGEST = "ingest"
    TRANSCRIBE = "transcribe"
    SONG_DETECT = "song_detect"
    SPLIT = "split"
    SUBTITLES = "subtitles"
    PUBLISH = "publish"
    COMMENT = "comment"
    COLLECTION_A = "collection_a"
    COLLECTION_B = "collection_b"


# A stream has the step `subtitles` only once it has been asked for.
USUAL_STEPS = tuple(name for name in StepName if name is not StepName.SUBTITLES)
# Collection A goes last, so that it can never hold the stream back.
RUN_ORDER = (
    *(name for name in StepName if name is not StepName.COLLECTION_A),
    StepName.COLLECTION_A,
)
# Where a step's success leaves the stream. The other steps do not move it.
MILESTONES = {
    StepName.TRANSCRIBE: StreamState.TRANSCRIBED,
    StepName.SONG_DETECT: StreamState.SONGS_DETECTED,
    StepName.SPLIT: StreamState.SPLIT_DONE,
    StepName.PUBLISH: StreamState.PUBLISHED,
    StepName.COMMENT: StreamState.COMMENTED,
    StepName.COLLECTION_B: StreamState.COLLECTION_SYNCED,
}
DONE = (StreamStepState.SUCCEEDED, StreamStepState.SKIPPED)
FAILED = (StreamStepState.FAILED_RETRYABLE, StreamStepState.FAILED_MANUAL)
ENDED = (*DONE, StreamStepState.FAILED_MANUAL)

EXIT_CODES = {StreamState.COLLECTION_SYNCED: 0, StreamState.FAILED_MANUAL: 3}
_AT_WORK = [state for state in StreamState if state not in EXIT_CODES]
ACTIVE = frozenset(_AT_WORK)
_TRANSIENT = "a transient error, a quota or a lost worker"
_MANUAL = "a person is needed, or cancel"

STREAM = Machine(
    "stream_task",
    stream_tasks,
    StreamState.CREATED,
    {
        (StreamState.CREATED, StreamState.RUNNING): "a step starts",
        **{(StreamState.RUNNING, state): f"{name} is done" for name, state in MILESTONES.items()},
        **{(state, StreamState.RUNNING): "a step starts" for state in MILESTONES.values()},
        (StreamState.COLLECTION_SYNCED, StreamState.RUNNING): "new cuts, or another publisher",
        (StreamState.RUNNING, StreamState.FAILED_RETRYABLE): _TRANSIENT,
        **{(state, StreamState.FAILED_MANUAL): _MANUAL for state in _AT_WORK},
        (StreamState.FAILED_RETRYABLE, StreamState.RUNNING): "the wait is over",
        (StreamState.FAILED_MANUAL, StreamState.RUNNING): "retry",
    },
)

STREAM_STEP = Machine(
    "stream_step",
    stream_steps,
    StreamStepState.PENDING,
    {
        (StreamStepState.PENDING, StreamStepState.RUNNING): "claimed",
        (StreamStepState.PENDING, StreamStepState.SKIPPED): "no songs, or no such collection",
        (StreamStepState.RUNNING, StreamStepState.SUCCEEDED): "result saved",
        (StreamStepState.RUNNING, StreamStepState.PENDING): "it waits for approval or for the site",
        (StreamStepState.RUNNING, StreamStepState.FAILED_RETRYABLE): _TRANSIENT,
        (StreamStepState.RUNNING, StreamStepState.FAILED_MANUAL): _MANUAL,
        (StreamStepState.FAILED_RETRYABLE, StreamStepState.RUNNING): "the wait is over",
        (StreamStepState.FAILED_MANUAL, StreamStepState.RUNNING): "retry",
        **{(state, StreamStepState.PENDING): "new cuts, or another publisher" for state in ENDED},
    },
    item_column="task_id",
)
