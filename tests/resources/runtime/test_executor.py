"""The thread executor's contract with Dagster, whose private API it stands on."""

import threading

import dagster as dg
import pytest

from backline.registry import open_instance
from resources.runtime.control import StopReason, control_of
from resources.runtime.executor import thread_executor
from resources.runtime.launcher import run_here

WIDTH = 6
seen = {}


@dg.op(out=dg.DynamicOut())
def numbers():
    for number in range(WIDTH):
        yield dg.DynamicOutput(number, str(number))


@dg.op
def work(context, number):
    return seen["work"](context, number)


@dg.op
def total(values):
    seen["total"] = sum(values)


@dg.failure_hook
def note_failure(context):
    seen["hooked"] = context.step_key


@dg.job(executor_def=thread_executor.configured({"threads": 3}), hooks={note_failure})
def fan_out():
    total(numbers().map(work).collect())


@dg.op(pool="narrow", out=dg.Out(dg.Nothing))
def pooled(context):
    seen["work"](context, 0)


@dg.job(executor_def=thread_executor)
def crowded():
    pooled.alias("one")()
    pooled.alias("two")()


@pytest.fixture
def instance(home):
    seen.clear()
    with open_instance(home) as instance:
        yield instance


def execute(instance, work, job=fan_out):
    seen["work"] = work
    run_id = "00000000-0000-4000-8000-000000000000"
    run_here(instance, job, run_id, None, {})
    steps = {each.step_key: each.status.value for each in instance.get_run_step_stats(run_id)}
    return instance.get_run_by_id(run_id).status.value, steps


def test_mapped_steps_run_side_by_side_and_pass_their_values_on(instance):
    three_at_once = threading.Barrier(3, timeout=30)

    status, steps = execute(instance, lambda _, number: three_at_once.wait() * 0 + number)

    assert (status, len(steps), seen["total"]) == ("SUCCESS", WIDTH + 2, 15)


@pytest.mark.parametrize("seconds", [None, 0.05])
def test_a_step_that_asks_for_a_retry_gets_it(instance, seconds):
    def fail_twice(context, number):
        if number == 4 and context.retry_number < 2:
            raise dg.RetryRequested(2, seconds)
        return context.retry_number

    assert (execute(instance, fail_twice)[0], seen["total"]) == ("SUCCESS", 2)


def test_a_failed_step_fails_the_run_calls_its_hook_and_blocks_only_what_needs_it(instance):
    status, steps = execute(instance, lambda _, number: 1 // number)

    assert (status, seen["hooked"]) == ("FAILURE", "work[0]")
    assert list(steps.values()).count("SUCCESS") == WIDTH
    assert "total" not in steps


@pytest.mark.parametrize(
    ("stop_reason", "status", "rest"),
    [
        (StopReason.PARKED, "SUCCESS", "SKIPPED"),
        (StopReason.FAILED, "FAILURE", None),
        (StopReason.INTERRUPTED, "FAILURE", None),
        (StopReason.CANCELED, "CANCELED", None),
    ],
)
def test_a_step_can_end_its_run(instance, stop_reason, status, rest):
    def end(context, number):
        control_of(context.run_id).end(stop_reason, "Enough.")
        return number

    ended, steps = execute(instance, end)

    assert (ended, steps["work[5]"], steps.get("total")) == (status, rest or "FAILURE", rest)
    assert "IN_PROGRESS" not in steps.values()


def test_a_pool_limits_its_steps(instance):
    instance.event_log_storage.set_concurrency_slots("narrow", 1)
    alone = threading.Lock()

    def hold_the_slot(*_):
        assert alone.acquire(blocking=False)
        threading.Event().wait(0.2)
        alone.release()

    assert execute(instance, hold_the_slot, crowded) == (
        "SUCCESS",
        {"one": "SUCCESS", "two": "SUCCESS"},
    )


def test_raise_on_error_raises_the_steps_own_error(instance):
    seen["work"] = lambda _, number: 1 // number

    with pytest.raises(ZeroDivisionError):
        dg.execute_job(dg.reconstructable(fan_out), instance, raise_on_error=True)


def test_batched_events_reach_a_watcher_in_order_and_a_run_can_be_deleted(instance):
    run_id, watched, ended = "00000000-0000-4000-8000-000000000000", [], threading.Event()

    def watch(event, _cursor):
        watched.append(event.dagster_event_type)
        if event.dagster_event_type is dg.DagsterEventType.RUN_SUCCESS:
            ended.set()

    instance.watch_event_logs(run_id, None, watch)
    execute(instance, lambda _, number: number)

    assert ended.wait(30)
    assert watched.count(dg.DagsterEventType.STEP_SUCCESS) == WIDTH + 2
    assert watched[-1] is dg.DagsterEventType.RUN_SUCCESS
    instance.delete_run(run_id)
    assert instance.all_logs(run_id) == []
