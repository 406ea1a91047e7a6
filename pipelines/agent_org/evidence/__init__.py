"""The rules that decide what a test run proves, and whether a change weakened the tests."""

from pipelines.agent_org.evidence.checks import assess_check, fails_for_a_reason
from pipelines.agent_org.evidence.diffs import weakenings
from pipelines.agent_org.evidence.findings import Assessment, Finding
from pipelines.agent_org.evidence.paths import is_test_path
from pipelines.agent_org.evidence.running import run_tests
from pipelines.agent_org.evidence.runs import Counts, Outcome, TestRun
from pipelines.agent_org.evidence.suite import assess_suite

__all__ = [
    "Assessment",
    "Counts",
    "Finding",
    "Outcome",
    "TestRun",
    "assess_check",
    "assess_suite",
    "fails_for_a_reason",
    "is_test_path",
    "run_tests",
    "weakenings",
]
