"""The two machines of a song: the job, and each of its tasks."""

from enum import StrEnum

from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.store.machines import Machine


class Job(StrEnum):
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


class Task(StrEnum):
    PENDING = "pending"
    QUEUED = "queued"
    RUNNING = "running"
    RETRY_WAIT = "retry_wait"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELING = "canceling"
    CANCELED = "canceled"


class TaskType(StrEnum):
    START = "song_analysis_start"
    LINE = "line_analysis_generate"
    SUMMARIZE = "song_analysis_summarize"
    ASSEMBLE = "song_analysis_assemble"
    VALIDATE = "song_analysis_validate"


JOB = Machine(
    "analysis_job",
    analysis_jobs,
    Job.PENDING,
    {
        (Job.PENDING, Job.QUEUED): "submitted",
        (Job.QUEUED, Job.PLANNING): "a run starts",
        (Job.QUEUED, Job.CANCELED): "cancel",
        (Job.PLANNING, Job.RUNNING): "line tasks queued",
        (Job.PLANNING, Job.CANCELED): "cancel",
        (Job.PLANNING, Job.FAILED): "fatal error",
        (Job.RUNNING, Job.FINALIZING): "every line has ended",
        (Job.RUNNING, Job.CANCELING): "cancel",
        (Job.RUNNING, Job.FAILED): "fatal error",
        (Job.FINALIZING, Job.SUCCEEDED): "assembled and validated",
        (Job.FINALIZING, Job.PARTIAL): "some lines or the summary failed",
        (Job.FINALIZING, Job.FAILED): "no line succeeded, or fatal error",
        (Job.FINALIZING, Job.CANCELING): "cancel",
        (Job.FINALIZING, Job.RUNNING): "its run ends early",
        (Job.CANCELING, Job.CANCELED): "no task is running",
        (Job.PARTIAL, Job.QUEUED): "retry",
        (Job.FAILED, Job.QUEUED): "retry",
        (Job.CANCELED, Job.QUEUED): "retry",
        (Job.SUCCEEDED, Job.QUEUED): "a person asks again",
    },
)

TASK = Machine(
    "analysis_task",
    analysis_tasks,
    Task.PENDING,
    {
        (Task.PENDING, Task.QUEUED): "its turn has come",
        (Task.QUEUED, Task.RUNNING): "claimed",
        (Task.QUEUED, Task.CANCELED): "the job ended",
        (Task.RUNNING, Task.SUCCEEDED): "result saved",
        (Task.RUNNING, Task.RETRY_WAIT): "transient error, limit or lost worker",
        (Task.RUNNING, Task.FAILED): "attempts used up, or unusable reply",
        (Task.RUNNING, Task.CANCELING): "the job ended",
        (Task.RETRY_WAIT, Task.QUEUED): "the wait is over",
        (Task.RETRY_WAIT, Task.CANCELED): "the job ended",
        (Task.CANCELING, Task.CANCELED): "the worker let go",
        (Task.FAILED, Task.QUEUED): "retry",
        (Task.CANCELED, Task.QUEUED): "retry",
        (Task.SUCCEEDED, Task.QUEUED): "a person asks again, or its input changed",
    },
    item_column="job_id",
)

EXIT_CODES = {Job.SUCCEEDED: 0, Job.FAILED: 1, Job.PARTIAL: 3, Job.CANCELED: 130}
ACTIVE = frozenset(Job) - frozenset(EXIT_CODES)
