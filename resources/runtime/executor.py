"""An executor that runs Dagster's own step code on threads.

A step here is one network call. The stock executors give it a whole process, or run the steps
one after another. This follows the in-process executor, with a pool in place of its loop.
"""

import contextvars
import logging
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial

import dagster as dg
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable
from dagster._core.execution.context.system import PlanExecutionContext, PlanOrchestrationContext
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.execute_plan import _trigger_hook, dagster_event_sequence_for_step
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.objects import StepFailureData
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.plan.state import KnownExecutionState
from dagster._core.execution.plan.step import ExecutionStep
from dagster._core.execution.retries import RetryMode
from dagster._core.execution.step_dependency_config import StepDependencyConfig
from dagster_shared.error import SerializableErrorInfo

from resources.runtime.control import RunControl, StopReason, managing
from resources.runtime.dead_runs import is_terminated_by_a_person, tag_worker
from resources.runtime.storage import BatchingEventLog
from resources.settings import load_settings
from resources.system.interrupts import accept_stop_requests

_TICK_SECONDS = 0.2
_STATUS_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10
_TERMINATED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


class RunEnded(Exception):
    """A step ended the whole run."""


class _Parked(Exception):
    """Leaves the active plan, which objects to any other early exit."""


@dg.executor(
    name="threads",
    config_schema={
        "threads": dg.Field(
            int, is_required=False, description="Steps at once. Twice the call limit by default."
        )
    },
)
def thread_executor(context: dg.InitExecutorContext) -> dg.Executor:
    """Runs steps on threads of the run's own process."""
    threads = context.executor_config.get("threads")
    # More threads than calls, so that one step's bookkeeping overlaps another's call.
    return ThreadExecutor(threads if isinstance(threads, int) else 2 * load_settings().concurrency)


class ThreadExecutor(dg.Executor):
    def __init__(self, threads: int) -> None:
        self._threads = threads

    @property
    def retries(self) -> RetryMode:
        return RetryMode.ENABLED

    @property
    def step_dependency_config(self) -> StepDependencyConfig:
        # A step that yields its output and then fails shows red without blocking the rest.
        return StepDependencyConfig(require_upstream_step_success=False)

    def execute(
        self, plan_context: PlanOrchestrationContext, execution_plan: ExecutionPlan
    ) -> Iterator[dg.DagsterEvent]:
        accept_stop_requests()
        tag_worker(plan_context.instance, plan_context.run_id)
        yield dg.DagsterEvent.engine_event(
            plan_context,
            f"Executing steps on up to {self._threads} threads (pid: {os.getpid()})",
            EngineEventData.in_process(os.getpid(), execution_plan.step_keys_to_execute),
        )
        log = plan_context.instance.event_log_storage
        batching = log.batching() if isinstance(log, BatchingEventLog) else nullcontext()
        with managing(plan_context.run_id) as control, batching:

            def steps(
                job_context: PlanExecutionContext, execution_plan: ExecutionPlan
            ) -> Iterator[dg.DagsterEvent]:
                return _Run(job_context, execution_plan, control, self._threads).events()

            yield from ExecuteRunWithPlanIterable(
                execution_plan=execution_plan,
                iterator=steps,
                execution_context_manager=PlanExecutionContextManager(
                    job=plan_context.job,
                    retry_mode=self.retries,
                    execution_plan=execution_plan,
                    run_config=plan_context.run_config,
                    dagster_run=plan_context.dagster_run,
                    instance=plan_context.instance,
                    raise_on_error=plan_context.raise_on_error,
                    output_capture=plan_context.output_capture,
                    step_dependency_config=self.step_dependency_config,
                ),
            )


class _Run:
    """One run. Steps report through a queue; only the run's own thread touches the active plan."""

    def __init__(
        self, context: PlanExecutionContext, plan: ExecutionPlan, control: RunControl, threads: int
    ) -> None:
        self._context = context
        self._plan = plan
        self._control = control
        self._threads = threads
        self._reports: queue.SimpleQueue[_Report] = queue.SimpleQueue()
        self._ready: deque[tuple[ExecutionStep, KnownExecutionState]] = deque()
        self._running = 0
        self._finished: set[str] = set()
        self._error: BaseException | None = None
        self._next_look_at = self._asked_status_at = time.monotonic()

    def events(self) -> Iterator[dg.DagsterEvent]:
        context = self._context
        with (
            suppress(_Parked),
            InstanceConcurrencyContext(context.instance, context.dagster_run) as slots,
            self._plan.start(
                retry_mode=context.retry_mode,
                instance_concurrency_context=slots,
                step_dependency_config=context.step_dependency_config,
            ) as active,
            ThreadPoolExecutor(self._threads, "step") as pool,
        ):
            while True:
                self._check_for_stop(active)
                # Also when the run is ending: a plan looks complete until its fan-out is resolved.
                yield from self._find_ready_steps(active)
                if not self._control.stop_reason:
                    self._start_steps(pool)
                if not (self._running or active.is_complete or _has_steps_to_come(active)):
                    # A re-execution can leave out a step that a later one needs.
                    self._control.end(StopReason.STALLED, "The remaining steps lack their inputs.")
                if not self._running and (active.is_complete or self._control.stop_reason):
                    break
                yield from self._take_reports(active)
            yield from self._end(active)

    def _check_for_stop(self, active: ActiveExecution) -> None:
        # Signals reach the main thread alone; a run on another thread has an owner who tells it.
        signaled = threading.current_thread() is threading.main_thread() and (
            active.check_for_interrupts()
        )
        if signaled or time.monotonic() - self._asked_status_at > _STATUS_SECONDS:
            self._asked_status_at = time.monotonic()
            instance = self._context.instance
            run = instance.get_run_by_id(self._context.run_id)
            if run and is_terminated_by_a_person(instance, run):
                self._control.end(StopReason.TERMINATED, "The run was terminated.")
            elif run and run.status in _TERMINATED:
                self._control.end(StopReason.INTERRUPTED, "The run's backfill has failed.")
            elif signaled:
                self._control.end(StopReason.INTERRUPTED, "The worker was told to shut down.")

    def _find_ready_steps(self, active: ActiveExecution) -> Iterator[dg.DagsterEvent]:
        # Each look scans every input of every waiting step, so a long queue looks seldom.
        began = time.monotonic()
        if self._ready and began < self._next_look_at:
            return
        yield from active.plan_events_iterator(self._context)
        steps = active.get_steps_to_execute()
        yield from active.concurrency_event_iterator(self._context)
        if steps:
            known = active.get_known_state()
            # What became ready meanwhile is a retry, and has waited long enough.
            self._ready.extendleft((step, known) for step in reversed(steps))
        took = (now := time.monotonic()) - began
        self._next_look_at = now + min(max(_STATUS_SECONDS, 30 * took), _LONGEST_PAUSE_SECONDS)

    def _start_steps(self, pool: ThreadPoolExecutor) -> None:
        while self._ready and self._running < self._threads:
            self._running += 1
            step = partial(self._run_step, *self._ready.popleft())
            pool.submit(contextvars.copy_context().run, step)

    def _run_step(self, step: ExecutionStep, known: KnownExecutionState) -> None:
        events: list[dg.DagsterEvent] = []
        error = None
        try:
            context = self._context.for_step(step, known)
            for event in dagster_event_sequence_for_step(context):
                events.append(event)
            events.extend(_trigger_hook(context, tuple(events)))
        except BaseException as raised:
            error = raised
        self._reports.put((step, events, error))

    def _take_reports(self, active: ActiveExecution) -> Iterator[dg.DagsterEvent]:
        with suppress(queue.Empty):
            report = self._reports.get(timeout=_TICK_SECONDS)
            while True:
                step, events, error = report
                self._running -= 1
                for event in events:
                    yield event
                    active.handle_event(event)
                    if event.is_step_success or event.is_step_failure:
                        self._finished.add(step.key)
                active.verify_complete(self._context, step.key)
                if error is not None:
                    self._error = self._error or error
                    self._control.end(StopReason.FAILED, str(error))
                report = self._reports.get_nowait()

    def _end(self, active: ActiveExecution) -> Iterator[dg.DagsterEvent]:
        stop_reason, context = self._control.stop_reason, self._context
        if stop_reason is not None and stop_reason > StopReason.PARKED:
            self._fail_steps_that_never_started()
        if self._error is not None:
            raise self._error
        if stop_reason in (StopReason.TERMINATED, StopReason.CANCELED):
            # Dagster ends a run as canceled only if it was marked as canceling first.
            if self._status() not in _TERMINATED:
                context.instance.report_run_canceling(context.dagster_run, self._control.message)
            raise dg.DagsterExecutionInterruptedError(self._control.message)
        if stop_reason is None or active.is_complete:
            return
        if stop_reason is StopReason.INTERRUPTED:
            raise dg.DagsterExecutionInterruptedError(self._control.message)
        if stop_reason is StopReason.FAILED:
            raise RunEnded(self._control.message)
        known = active.get_known_state()
        for key in self._plan.get_executable_step_deps():
            if key not in self._finished:
                step = active.get_step_by_key(key)
                yield dg.DagsterEvent.step_skipped_event(context.for_step(step, known))
        raise _Parked

    def _fail_steps_that_never_started(self) -> None:
        """Report unstarted steps as failed, or re-executing from failure would skip them."""
        context, message = self._context, f"Not started. {self._control.message}"
        error = SerializableErrorInfo(message, [], None)
        failure = StepFailureData(error, None)  # type: ignore[no-untyped-call]
        for step, _known in self._ready:
            # Built by hand: a step's context costs too much when there are thousands.
            event = dg.DagsterEvent(
                dg.DagsterEventType.STEP_FAILURE.value,
                context.job_name,
                step_handle=step.handle,
                node_handle=step.node_handle,
                step_kind_value=step.kind.value,
                event_specific_data=failure,
                message=message,
            )
            context.instance.report_dagster_event(event, context.run_id, logging.ERROR)

    def _status(self) -> dg.DagsterRunStatus | None:
        run = self._context.instance.get_run_by_id(self._context.run_id)
        return run.status if run else None


def _has_steps_to_come(active: ActiveExecution) -> bool:
    """Return True if a step waits for a pool's slot, or for the time of its retry."""
    return bool(active._executable or active._waiting_to_retry)


_Report = tuple[ExecutionStep, list[dg.DagsterEvent], BaseException | None]
