"""The four signals of a release, and when one of them is an anomaly."""

from functools import lru_cache
from math import comb, sqrt

from resources.frozen import Frozen

MAX_EXITS = 2
MAX_FAILED_PROBES = 3
BASELINE_SIZE = 50
MIN_ERRORS = 3
_MIN_ERROR_RATE = 0.2
MIN_BASELINE_VERDICTS = 10
SIGNIFICANCE = 0.01
# The baseline is itself a sample, and the test is repeated at every verdict. So the test uses the
# nearest rate within this many standard errors of the baseline.
_BASELINE_STANDARD_ERRORS = 1.25


class Tally(Frozen):
    """Counts over a period. `work` counts the steps that ended, not those that wait."""

    work: int = 0
    errors: int = 0
    verdicts: int = 0
    approved: int = 0
    tasks: int = 0


class Signals(Frozen):
    exits: int
    failed_probes: int
    window: Tally
    baseline: Tally


class Fault(Frozen):
    """Why a release is rolled back. `output` is the end of its log."""

    reason: str
    message: str
    signals: Signals | None = None
    output: str = ""


def anomaly(signals: Signals) -> Fault | None:
    window, baseline = signals.window, signals.baseline
    if signals.exits >= MAX_EXITS:
        found = "process_exits", f"The release exited {signals.exits} times."
    elif signals.failed_probes >= MAX_FAILED_PROBES:
        found = "health_probes", f"{signals.failed_probes} health probes in a row failed."
    elif _errors_rose(window, baseline):
        rates = f"{window.errors} of {window.work}, against {baseline.errors} of {baseline.work}"
        found = "engine_errors", f"Steps ended in an engine error: {rates} before."
    elif approval_p_value(window, baseline) < SIGNIFICANCE:
        now, before = (f"{each.approved} of {each.verdicts}" for each in (window, baseline))
        found = "validator_approval_rate", f"The Validator approved {now}, against {before} before."
    else:
        return None
    return Fault(reason=found[0], message=found[1], signals=signals)


def approval_p_value(window: Tally, baseline: Tally) -> float:
    """Run a two-sided binomial test: a lax Validator is as suspect as a strict one."""
    if baseline.verdicts < MIN_BASELINE_VERDICTS:
        return 1.0
    # Scale down so that the powers fit a float. This only makes the test more conservative.
    n = min(window.verdicts, 1000)
    k = round(window.approved * n / max(window.verdicts, 1))
    return _two_sided(k, n, *_wilson(baseline.approved, baseline.verdicts))


@lru_cache(maxsize=65_536)  # The same counts are judged at every probe.
def _two_sided(k: int, n: int, low: float, high: float) -> float:
    too_few = sum(comb(n, i) * low**i * (1 - low) ** (n - i) for i in range(k + 1))
    too_many = sum(comb(n, i) * high**i * (1 - high) ** (n - i) for i in range(k, n + 1))
    return min(1.0, 2 * min(too_few, too_many))


def _wilson(hits: int, n: int) -> tuple[float, float]:
    z = _BASELINE_STANDARD_ERRORS
    centre = (hits + z * z / 2) / (n + z * z)
    spread = z * sqrt(hits * (n - hits) / n + z * z / 4) / (n + z * z)
    return max(centre - spread, 0.0), min(centre + spread, 1.0)


def error_rate_bound(errors: int, work: int) -> float:
    """The share of steps that may end in an engine error, given the baseline's counts."""
    return max(_MIN_ERROR_RATE, 2 * errors / work if work else 0.0)


def _errors_rose(window: Tally, baseline: Tally) -> bool:
    bound = error_rate_bound(baseline.errors, baseline.work)
    return window.errors >= MIN_ERRORS and window.errors > bound * window.work
