"""The rules that decide what a test run proves, and whether a change weakened the tests."""

from pipelines.agent_org.evidence.assessment import assess_check, assess_suite, check_problem
from pipelines.agent_org.evidence.diffs import find_tampering
from pipelines.agent_org.evidence.paths import is_test_path
from pipelines.agent_org.evidence.running import run_tests
from pipelines.agent_org.evidence.runs import Assessment, Counts, Finding, Outcome, TestRun

__all__ = [
    "Assessment",
    "Counts",
    "Finding",
    "Outcome",
    "TestRun",
    "assess_check",
    "assess_suite",
    "check_problem",
    "find_tampering",
    "is_test_path",
    "run_tests",
]
