"""The two machines of a recording: the task, and each of its eight steps."""

from enum import StrEnum

from pipelines.stream_clips.tables import stream_steps, stream_tasks
from resources.store.machines import Machine


class Task(StrEnum):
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


class Step(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED_RETRYABLE = "failed_retryable"
    FAILED_MANUAL = "failed_manual"
    SKIPPED = "skipped"


class Name(StrEnum):
    INGEST = "ingest"
    TRANSCRIBE = "transcribe"
    SONG_DETECT = "song_detect"
    SPLIT = "split"
    PUBLISH = "publish"
    COMMENT = "comment"
    COLLECTION_A = "collection_a"
    COLLECTION_B = "collection_b"


# Collection A goes last, so that it can never hold the task back.
RUN_ORDER = (*(name for name in Name if name is not Name.COLLECTION_A), Name.COLLECTION_A)
# Where a step's success leaves the task. The other two steps do not move it.
MILESTONES = {
    Name.TRANSCRIBE: Task.TRANSCRIBED,
    Name.SONG_DETECT: Task.SONGS_DETECTED,
    Name.SPLIT: Task.SPLIT_DONE,
    Name.PUBLISH: Task.PUBLISHED,
    Name.COMMENT: Task.COMMENTED,
    Name.COLLECTION_B: Task.COLLECTION_SYNCED,
}
DONE = (Step.SUCCEEDED, Step.SKIPPED)
FAILED = (Step.FAILED_RETRYABLE, Step.FAILED_MANUAL)
ENDED = (*DONE, Step.FAILED_MANUAL)

TASK = Machine(
    "stream_task",
    stream_tasks,
    Task.CREATED,
    {
        (Task.CREATED, Task.RUNNING): "a step starts",
        **{(Task.RUNNING, state): f"{name} succeeds" for name, state in MILESTONES.items()},
        **{(state, Task.RUNNING): "a step starts" for state in MILESTONES.values()},
        (Task.COLLECTION_SYNCED, Task.RUNNING): "new cuts, or another publisher",
        (Task.RUNNING, Task.FAILED_RETRYABLE): "a passing error, a quota or a lost worker",
        (Task.RUNNING, Task.FAILED_MANUAL): "a person is needed, or cancel",
        (Task.FAILED_RETRYABLE, Task.RUNNING): "the wait is over",
        (Task.FAILED_MANUAL, Task.RUNNING): "retry",
    },
)

STEP = Machine(
    "stream_step",
    stream_steps,
    Step.PENDING,
    {
        (Step.PENDING, Step.RUNNING): "claimed",
        (Step.PENDING, Step.SKIPPED): "no songs, or no such collection",
        (Step.RUNNING, Step.SUCCEEDED): "result saved",
        (Step.RUNNING, Step.FAILED_RETRYABLE): "a passing error, a quota or a lost worker",
        (Step.RUNNING, Step.FAILED_MANUAL): "a person is needed, or cancel",
        (Step.FAILED_RETRYABLE, Step.RUNNING): "the wait is over",
        (Step.FAILED_MANUAL, Step.RUNNING): "retry",
        **{(state, Step.PENDING): "new cuts, or another publisher" for state in ENDED},
    },
    item_column="task_id",
)

EXIT_CODES = {Task.COLLECTION_SYNCED: 0, Task.FAILED_MANUAL: 3}
ACTIVE = frozenset(Task) - frozenset(EXIT_CODES)
