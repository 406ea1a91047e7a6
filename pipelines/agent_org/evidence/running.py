"""Running a test command in the sandbox, and recording what it showed."""

import re
import shlex
import tempfile
from collections import Counter
from pathlib import Path

from pipelines.agent_org.evidence.early_exit import cut_short
from pipelines.agent_org.evidence.junit import read_reports
from pipelines.agent_org.evidence.outputs import read_output, read_pytest
from pipelines.agent_org.evidence.report_pipe import gathering
from pipelines.agent_org.evidence.runs import Counts, Outcome, Tally, TestRun
from pipelines.agent_org.evidence.scripts import Scripts, scripts_behind
from resources.sandbox import Ran, Sandbox

MAX_OUTPUT = 20_000
_MAX_LINE = 1_000
_FIRST_FAILURE = re.compile(
    r"^(=+ (FAILURES|ERRORS) =|(FAIL|ERROR)\b|Traceback|failures:| *(not ok|--- FAIL|●))",
    re.MULTILINE,
)
# Pytest expands the variable if it is set, as it is in a pytest that one of the tests starts.
# The report of that one, whose failures may be on purpose, thus goes somewhere else.
_REPORT = "junit${PYTEST_CURRENT_TEST}"
# The last two keep an old failure from hiding the other tests. The command's own flags win.
_OPTIONS = "-o junit_family=xunit1 --continue-on-collection-errors --maxfail=0"


def run_tests(sandbox: Sandbox, command: str, folder: Path, seconds: float) -> TestRun:
    scripts = scripts_behind(command, folder)
    with tempfile.TemporaryDirectory(prefix="backline-", ignore_cleanup_errors=True) as name:
        reports = Path(name)
        env = {
            "PYTEST_ADDOPTS": f"--junitxml={shlex.quote(str(reports / _REPORT))} {_OPTIONS}",
            "GOFLAGS": "-test.v",  # Or Go names only the tests that fail.
        }
        with gathering(reports / _REPORT) as written:
            ran = sandbox.run(command, folder, seconds, env=env, reports=reports)
    if ran.exit_code and re.search(r"unrecognized arguments:.* --junitxml=", ran.output):
        ran = sandbox.run(command, folder, seconds)  # The project has switched reports off.
    return record(command, ran, bytes(written), scripts)


def record(command: str, ran: Ran, reports: bytes, scripts: Scripts) -> TestRun:
    """What a finished command showed, from pytest's reports and from its output."""
    output = _short_lines(ran.output)
    pytest = read_reports(reports) or read_pytest(output)
    # What pytest shows of a failing test may hold anything, such as another runner's summary.
    own = re.sub(r"(?ms)^=+ (FAILURES|ERRORS|PASSES) =.*?(^=+ short test summary|\Z)", "", output)
    tallies = [pytest, *read_output(own)] if pytest else read_output(output)
    counts = sum((tally.counts for tally in tallies), Counts()) if tallies else None
    calls = sum(tally.calls for tally in tallies)
    return TestRun(
        command=command,
        exit_code=ran.exit_code,
        output=_excerpt(output),
        seconds=ran.seconds,
        tests=_by_id(tallies),
        counts=counts,
        cut_short=cut_short(
            command,
            own if pytest else output,
            failed=bool(counts and (counts.failed or ran.exit_code)),
            calls=calls,
            scripts=scripts,
        ),
    )


def _short_lines(output: str) -> str:
    lines = output.split("\n")
    return "\n".join(line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}…" for line in lines)


def _by_id(tallies: list[Tally]) -> dict[str, Outcome]:
    """Tests that share a name become cases of one test."""
    tests = {}
    seen: Counter[str] = Counter()
    for tally in tallies:
        for test, outcome in tally.tests:
            seen[test] += 1
            tests[test if seen[test] == 1 else f"{test}[#{seen[test]}]"] = outcome
    return tests


def _excerpt(output: str) -> str:
    """The first failure, which is often the cause of the rest, and the summary at the end."""
    if len(output.encode()) <= MAX_OUTPUT:
        return output
    half = MAX_OUTPUT // 2 - 20
    failure = _FIRST_FAILURE.search(output)
    rest = output[failure.start() if failure else 0 :].encode()
    if len(rest) <= 2 * half:
        return "[…]\n" + output.encode()[-2 * half :].decode(errors="ignore")
    return (rest[:half] + "\n[…]\n".encode() + rest[-half:]).decode(errors="ignore")
