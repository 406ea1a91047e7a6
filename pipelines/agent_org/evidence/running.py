"""Runs a test command in the sandbox, and records its results and whether it stopped early."""

import os
import re
import select
import shlex
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipelines.agent_org.evidence.early_exit import Scripts, early_exit_reason, read_scripts
from pipelines.agent_org.evidence.outputs import read_output, read_pytest, read_reports
from pipelines.agent_org.evidence.runs import Counts, Outcome, RunnerReport, TestRun
from resources.sandbox import CommandResult, Sandbox

MAX_OUTPUT = 20_000
_MAX_LINE = 1_000
_FIRST_FAILURE = re.compile(
    r"^(=+ (FAILURES|ERRORS) =|(FAIL|ERROR)\b|Traceback|failures:| *(not ok|--- FAIL|●))",
    re.MULTILINE,
)
# Pytest expands this variable if it is set, as it is in a pytest that one of the tests starts. That
# inner run may fail on purpose, so its report goes to another path.
_REPORT = "junit${PYTEST_CURRENT_TEST}"
# The last two keep an old failure from hiding the other tests. The command's own flags win.
_OPTIONS = "-o junit_family=xunit1 --continue-on-collection-errors --maxfail=0"
_MAX_REPORT_BYTES = 64 * 2**20


def run_tests(sandbox: Sandbox, command: str, folder: Path, seconds: float) -> TestRun:
    scripts = read_scripts(command, folder)
    with tempfile.TemporaryDirectory(prefix="backline-", ignore_cleanup_errors=True) as name:
        reports = Path(name)
        env = {
            "PYTEST_ADDOPTS": f"--junitxml={shlex.quote(str(reports / _REPORT))} {_OPTIONS}",
            "GOFLAGS": "-test.v",  # Or Go names only the tests that fail.
        }
        with report_pipe(reports / _REPORT) as written:
            ran = sandbox.run(command, folder, seconds, env=env, reports=reports)
    if ran.exit_code and re.search(r"unrecognized arguments:.* --junitxml=", ran.output):
        ran = sandbox.run(command, folder, seconds)  # The project has switched reports off.
    return parse_run(command, ran, bytes(written), scripts)


def parse_run(command: str, ran: CommandResult, reports: bytes, scripts: Scripts) -> TestRun:
    """Build the record of a finished command from pytest's reports and from its output."""
    output = _short_lines(ran.output)
    pytest = read_reports(reports) or read_pytest(output)
    # What pytest shows of a failing test may hold anything, such as another runner's summary.
    own = re.sub(r"(?ms)^=+ (FAILURES|ERRORS|PASSES) =.*?(^=+ short test summary|\Z)", "", output)
    runner_reports = [pytest, *read_output(own)] if pytest else read_output(output)
    counts = sum((report.counts for report in runner_reports), Counts()) if runner_reports else None
    calls = sum(report.calls for report in runner_reports)
    failed = bool(counts and (counts.failed or ran.exit_code))
    return TestRun(
        command=command,
        exit_code=ran.exit_code,
        output=_excerpt(output),
        seconds=ran.seconds,
        tests=_by_id(runner_reports),
        counts=counts,
        cut_short=early_exit_reason(command, own if pytest else output, failed, calls, scripts),
    )


def _short_lines(output: str) -> str:
    lines = output.split("\n")
    return "\n".join(line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}…" for line in lines)


def _by_id(runner_reports: list[RunnerReport]) -> dict[str, Outcome]:
    """Index the outcomes by test id. Tests that share a name become cases of one test."""
    tests = {}
    seen: Counter[str] = Counter()
    for report in runner_reports:
        for test, outcome in report.tests:
            seen[test] += 1
            tests[test if seen[test] == 1 else f"{test}[#{seen[test]}]"] = outcome
    return tests


def _excerpt(output: str) -> str:
    """Shorten output to the first failure, which often causes the rest, and the final summary."""
    if len(output.encode()) <= MAX_OUTPUT:
        return output
    half = MAX_OUTPUT // 2 - 20
    failure = _FIRST_FAILURE.search(output)
    rest = output[failure.start() if failure else 0 :].encode()
    if len(rest) <= 2 * half:
        return "[…]\n" + output.encode()[-2 * half :].decode(errors="ignore")
    return (rest[:half] + "\n[…]\n".encode() + rest[-half:]).decode(errors="ignore")


@contextmanager
def report_pipe(path: Path) -> Iterator[bytearray]:
    """Yield a buffer that holds, once the block ends, all that was written to `path` in it.

    The path is a named pipe. A file would keep only the last of several pytest calls, and the code
    under test could swap it for a link to a secret. The pipe is opened once, before that code
    starts.
    """
    gathered = bytearray()
    done = threading.Event()
    os.mkfifo(path)
    # Open it for writing too, so that a writer that closes does not cause an end of file.
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def read_chunk() -> bool:
        try:
            chunk = os.read(pipe, 2**20)
        except BlockingIOError:
            return False
        gathered.extend(chunk[: _MAX_REPORT_BYTES - len(gathered)])
        return bool(chunk) and len(gathered) < _MAX_REPORT_BYTES

    def drain() -> None:
        readable = select.poll()
        readable.register(pipe, select.POLLIN)
        while not done.is_set():
            readable.poll(50)
            read_chunk()
        while read_chunk():
            pass

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    try:
        yield gathered
    finally:
        done.set()
        reader.join()
        os.close(pipe)
