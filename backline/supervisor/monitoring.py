"""The monitoring window. The supervisor probes and decides, with or without a Dagster daemon."""

import time
from contextlib import suppress

from backline.supervisor import checks
from backline.supervisor.context import SupervisorContext
from pipelines.deploys import commands, sampling
from pipelines.deploys.records import Deployment
from pipelines.deploys.signals import Fault, Signals, anomaly
from pipelines.deploys.states import DeployState
from resources.errors import BacklineError

_MAX_PROBE_PAUSE = 1.0
# Dagster's daemon takes a while to start, and its sensors tick every 5 s at best.
_SENSOR_GRACE_SECONDS = 90


def monitor(context: SupervisorContext, deployment: Deployment) -> None:
    """Monitor the live release until the window ends or an anomaly appears.

    Only time in which the supervisor was running counts towards the window.
    """
    config, live = context.config, context.live
    check_canceled, watched = context.cancel_check(deployment), deployment.watched_seconds
    began = probed_at = time.monotonic()
    pause = min(config.sample_seconds, _MAX_PROBE_PAUSE)
    exits, failed_probes = deployment.exits, 0
    while True:
        context.interrupted.wait(pause)
        check_canceled()
        instance, is_healthy = live.instance, False
        if instance and not live.is_starting:
            is_healthy = checks.probe(config, instance.port) is None
            # An exit is not also counted as a failed probe.
            has_exited = instance.running.exit_code is not None
            failed_probes = 0 if is_healthy or has_exited else failed_probes + 1
        watched += (now := time.monotonic()) - probed_at
        probed_at = now
        exits += (new_exits := len(live.exits))
        with context.home.store.write() as tx:
            seen = {"watched_seconds": watched, "exits": exits, "failed_probes": failed_probes}
            commands.save(tx, deployment.id, **seen)
            signals = sampling.read_signals(tx, Deployment.load(tx, deployment.id))
            silence = sampling.seconds_since_last(tx, deployment.id, "sensor")
            fault = anomaly(signals) or _silent_sensor(context, signals, min(silence, now - began))
            unsampled = sampling.seconds_since_last(tx, deployment.id, "supervisor")
            if fault or unsampled >= config.sample_seconds:
                sampling.save_sample(tx, deployment.id, "supervisor", signals)
        for _ in range(new_exits):
            live.exits.popleft()
        if fault:
            output = instance.running.output if instance else live.last_output
            stored = fault.model_copy(update={"output": output}).model_dump()
            return context.move(
                deployment, DeployState.ANOMALY, fault=stored, message=fault.message
            )
        is_over = watched >= config.window_seconds or signals.window.tasks >= config.window_tasks
        sensor_has_run = not config.itself or silence < float("inf")
        if is_over and is_healthy and sensor_has_run:
            return context.move(deployment, DeployState.WINDOW_CLEAN)


def finalize(context: SupervisorContext, deployment: Deployment) -> None:
    with suppress(BacklineError, OSError):  # Leftovers are deleted when idle.
        context.releases.keep_only(deployment.release)
    with context.home.store.read() as tx:
        tasks = sampling.read_signals(tx, deployment).window.tasks
    seen = f"No anomaly in {deployment.watched_seconds:,.0f} s"
    message = (
        f"{seen} and {tasks} tasks." if tasks else f"{seen}, but no task ran: the evidence is thin."
    )
    context.move(deployment, DeployState.FINALIZED, message=message)


def _silent_sensor(context: SupervisorContext, signals: Signals, seconds: float) -> Fault | None:
    """Return a fault if Backline answers HTTP but its daemon has stopped sampling."""
    if not context.config.itself or seconds < _SENSOR_GRACE_SECONDS + context.config.sample_seconds:
        return None
    message = f"The deploy_monitor sensor has been silent for {seconds:.0f} s."
    return Fault(reason="sensor_silent", message=message, signals=signals)
