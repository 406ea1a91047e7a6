"""The state machines of a song and of each of its steps."""

from enum import StrEnum

from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.store.machines import Machine


class SongState(StrEnum):
    PENDING = "pending"
    QUEUED = "queued"
    PLANNING = "planning"
    RUNNING = "running"
    FINALIZING = "finalizing"
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELING = "canceling"
    CANCELED = "canceled"


class SongStepState(StrEnum):
    PENDING = "pending"
    QUEUED = "queued"
    RUNNING = "running"
    RETRY_WAIT = "retry_wait"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELING = "canceling"
    CANCELED = "canceled"


class SongStepType(StrEnum):
    START = "song_analysis_start"
    LINE = "line_analysis_generate"
    SUMMARIZE = "song_analysis_summarize"
    ALIGN = "song_analysis_align"
    ASSEMBLE = "song_analysis_assemble"
    VALIDATE = "song_analysis_validate"


_TYPED = "a person translates a failed line"
SONG = Machine(
    "analysis_job",
    analysis_jobs,
    SongState.PENDING,
    {
        (SongState.PENDING, SongState.QUEUED): "submitted",
        (SongState.QUEUED, SongState.PLANNING): "a run starts",
        (SongState.QUEUED, SongState.CANCELED): "cancel",
        (SongState.QUEUED, SongState.FAILED): "its worker keeps dying",
        (SongState.PLANNING, SongState.RUNNING): "line tasks queued",
        (SongState.PLANNING, SongState.CANCELED): "cancel",
        (SongState.PLANNING, SongState.FAILED): "fatal error",
        (SongState.RUNNING, SongState.FINALIZING): "every line has ended",
        (SongState.RUNNING, SongState.CANCELING): "cancel",
        (SongState.RUNNING, SongState.FAILED): "fatal error",
        (SongState.FINALIZING, SongState.SUCCEEDED): "assembled and validated",
        (
            SongState.FINALIZING,
            SongState.PARTIAL,
        ): "some lines, the summary or the alignment failed",
        (SongState.FINALIZING, SongState.FAILED): "no line succeeded, or fatal error",
        (SongState.FINALIZING, SongState.CANCELING): "cancel",
        (SongState.FINALIZING, SongState.RUNNING): "its run ends early",
        (SongState.CANCELING, SongState.CANCELED): "no task is running",
        (SongState.PARTIAL, SongState.QUEUED): "retry",
        (SongState.PARTIAL, SongState.SUCCEEDED): _TYPED,
        (SongState.FAILED, SongState.PARTIAL): _TYPED,
        (SongState.FAILED, SongState.SUCCEEDED): _TYPED,
        (SongState.SUCCEEDED, SongState.PARTIAL): "that translation is cleared",
        (SongState.FAILED, SongState.QUEUED): "retry",
        (SongState.CANCELED, SongState.QUEUED): "retry",
        (SongState.SUCCEEDED, SongState.QUEUED): "a person asks again",
    },
)

_AGAIN = "a person asks again, or its input changed"
SONG_STEP = Machine(
    "analysis_task",
    analysis_tasks,
    SongStepState.PENDING,
    {
        (SongStepState.PENDING, SongStepState.QUEUED): "its turn has come",
        (SongStepState.QUEUED, SongStepState.RUNNING): "claimed",
        (SongStepState.QUEUED, SongStepState.CANCELED): "the job ended",
        (SongStepState.QUEUED, SongStepState.RETRY_WAIT): "the song waits for a limit",
        (SongStepState.RUNNING, SongStepState.SUCCEEDED): "result saved, or the earlier one kept",
        (SongStepState.RUNNING, SongStepState.RETRY_WAIT): "transient error, limit or lost worker",
        (SongStepState.RUNNING, SongStepState.FAILED): "attempts used up, or unusable reply",
        (SongStepState.RUNNING, SongStepState.CANCELING): "the job ended",
        (SongStepState.RETRY_WAIT, SongStepState.QUEUED): "the wait is over",
        (SongStepState.RETRY_WAIT, SongStepState.CANCELED): "the job ended",
        (SongStepState.CANCELING, SongStepState.CANCELED): "the worker has stopped it",
        (SongStepState.FAILED, SongStepState.QUEUED): "retry",
        (SongStepState.CANCELED, SongStepState.QUEUED): "retry",
        (SongStepState.SUCCEEDED, SongStepState.QUEUED): _AGAIN,
    },
    item_column="job_id",
)

EXIT_CODES = {
    SongState.SUCCEEDED: 0,
    SongState.FAILED: 1,
    SongState.PARTIAL: 3,
    SongState.CANCELED: 130,
}
ACTIVE = frozenset(SongState) - frozenset(EXIT_CODES)
