import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.deploys import rolled_back
from pipelines.deploys.signals import Signals, Tally, anomaly, approval_p_value


def reason(exits=0, failed_probes=0, baseline=None, **window):
    tallies = {"window": Tally(**window), "baseline": baseline or Tally()}
    fault = anomaly(Signals(exits=exits, failed_probes=failed_probes, **tallies))
    return fault and fault.reason


@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        ({"exits": 1, "failed_probes": 2, "work": 2, "errors": 2}, None),
        ({"exits": 2}, "process_exits"),
        ({"failed_probes": 3}, "health_probes"),
        ({"work": 14, "errors": 3}, "engine_errors"),
        ({"work": 15, "errors": 3}, None),
        ({"work": 10, "errors": 4, "baseline": Tally(work=50, errors=10)}, None),
        ({"verdicts": 20, "baseline": Tally(verdicts=9, approved=9)}, None),
        ({"verdicts": 6, "baseline": Tally(verdicts=50, approved=40)}, "validator_approval_rate"),
        (
            {"verdicts": 12, "approved": 12, "baseline": Tally(verdicts=50, approved=25)},
            "validator_approval_rate",
        ),
        ({"verdicts": 1, "baseline": Tally(verdicts=50, approved=50)}, None),
    ],
)
def test_each_signal_has_its_bound(signals, expected):
    assert reason(**signals) == expected


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 3000), st.floats(0, 1), st.integers(0, 50))
def test_the_test_is_a_probability_and_treats_both_directions_alike(n, share, usual):
    k = round(n * share)
    p = approval_p_value(Tally(verdicts=n, approved=k), Tally(verdicts=50, approved=usual))
    mirrored = approval_p_value(
        Tally(verdicts=n, approved=n - k), Tally(verdicts=50, approved=50 - usual)
    )
    assert 0 <= p <= 1 and p == pytest.approx(mirrored, abs=0.05)


def test_healthy_releases_are_seldom_rolled_back_and_a_real_shift_mostly_is():
    assert rolled_back(0.5, 0.5, releases=1000) < 0.02
    assert rolled_back(0.8, 0.3, releases=100) > 0.9
