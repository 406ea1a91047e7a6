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
from dataclasses import dataclass
from pathlib import Path

from pipelines.agent_org.evidence import shell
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
_PLACE = re.compile(r"^(?:.*?\w\.\w+[:(]\d+| +\d+:\d+ )", re.MULTILINE)
_MAX_REPORT_BYTES = 64 * 2**20
_RUNNER = r"py\.?test|unittest|tox|nox|jest|vitest|mocha|bats|--test|tests?(:.*)?|make"
_NO_OPS = {"echo", "exit", "true", "tee", "tail", "head", "fi", "}"}
_ABORTED = {
    r"^!+ (_pytest\.outcomes\.)?Exit\b|^Exit: ": "pytest.exit was called",
    r"^!+ KeyboardInterrupt": "pytest was interrupted",
    r"^INTERNALERROR>|caught unexpected SystemExit": "pytest itself crashed or was made to exit",
    r"^Bail out!": "the runner bailed out",
}
_STOPPED_AT_FAILURE = {
    r"^!+ .*stopping after \d+ failures": "-x or --maxfail stopped pytest at a failure",
    r"^!+ .*Interrupted: ": "pytest stopped at an error",
    r"^panic: ": "a panic ended the tests of a package",
}
_FAIL_FAST = re.compile(
    r" --?(bail|fail-?fast)\b|\bunittest\b.* -[vb]*f\b|\b(mocha|jest)\b.* -b\b"
    r"|\bpytest\b.* (-[qsv]*x[qsv]*|--exitfirst)\b"
)


@dataclass(frozen=True)
class Scripts:
    makefile: str = ""
    shell: tuple[str, ...] = ()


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
    run = parse_run(command, ran, bytes(written), scripts)
    # The output is masked already, but a report names a test with its parameters.
    tests = {sandbox.inputs.mask(test): outcome for test, outcome in run.tests.items()}
    return run.model_copy(update={"tests": tests})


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
        over_limit=ran.over_limit,
        problems=len(_PLACE.findall(output)) or len(output.strip().splitlines()),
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


def read_scripts(command: str, folder: Path) -> Scripts:
    """Read the Makefile and the shell scripts that a command runs."""
    makefiles = (_read(folder, name) for name in ("GNUmakefile", "makefile", "Makefile"))
    found = []
    for program, *arguments in shell.steps(command):
        if shell.is_shell(program):
            found += [_read(folder, word) for word in arguments if not word.startswith("-")][:1]
        elif (text := _read(folder, program)).partition("\n")[0].count("sh"):
            found.append(text)
    return Scripts(next(filter(None, makefiles), ""), tuple(found))


def _read(folder: Path, name: str) -> str:
    """Read a regular file inside the folder, or return "". A link could lead anywhere."""
    try:
        path = Path(os.path.realpath(folder / name))
        if path.is_relative_to(folder.resolve()) and path.is_file():
            with path.open(errors="replace") as file:
                return file.read(100_000)
    except (OSError, ValueError):
        pass
    return ""


def early_exit_reason(
    command: str, output: str, failed: bool, calls: int, scripts: Scripts
) -> str | None:
    """Return why tests may have been left out of a run. Runners reported `calls` times in it."""
    if not failed:
        return _first_sign(_ABORTED, output)
    if sign := _first_sign(_ABORTED | _STOPPED_AT_FAILURE, output):
        return sign
    # npm and similar tools print the script that they are about to run.
    announced = re.findall(r"^> \S+@\S* .*\n> (.+)", output, re.MULTILINE)
    commands = [command, *scripts.shell, *announced]
    if any(_FAIL_FAST.search(script) for script in commands):
        return "the runner is told to stop at the first failure"
    if "error: test failed, to rerun" in output and "--no-fail-fast" not in " ".join(commands):
        return "cargo stops at the first target that fails, unless it is given --no-fail-fast"
    if any(_chain_stopped_early(script, calls) for script in commands):
        return "a step failed, and the steps after it were not run"
    if _make_stopped_early(output, scripts.makefile, calls):
        return "make stopped at a step that failed"
    return None


def _first_sign(signs: dict[str, str], output: str) -> str | None:
    return next((why for sign, why in signs.items() if re.search(sign, output, re.MULTILINE)), None)


def _chain_stopped_early(command: str, calls: int) -> bool:
    """True unless a chain of commands ends with a runner and every runner in it has reported."""
    steps = shell.steps(re.sub(r"(?m)^\s*#.*", "", command))
    if not re.search(r"&&|\b(set|sh) +-\w*e|\|\| *exit", command) or len(steps) < 2:
        return False
    while len(steps) > 1 and steps[-1][0] in _NO_OPS:
        steps.pop()
    return not _runs_tests(steps[-1]) or calls < sum(map(_runs_tests, steps))


def _runs_tests(step: list[str]) -> bool:
    # `cd tests` and `ruff check tests` name a folder; `go test` and `./run test` name a job.
    jobs = [word for word in step if not re.fullmatch(r"(.*/)?tests/?", word)]
    is_chore = step[0] in {"cd", "test", *_NO_OPS} or "install" in step
    return not is_chore and shell.arguments_of(_RUNNER, jobs) is not None


def _make_stopped_early(output: str, makefile: str, calls: int) -> bool:
    """True if make had more to do after the line that failed."""
    failure = re.search(r"^make: \*\*\* \[\w*[Mm]akefile:(\d{1,9}): (\S+)\]", output, re.MULTILINE)
    if not failure:
        return False
    rest = "\n".join(makefile.split("\n")[int(failure[1]) - 1 :]).replace("\\\n", " ")
    step, _, following = rest.partition("\n")
    needed_by_another = rf"^(?!\.|all\b)[\w-]+:.*(?<!\S){re.escape(failure[2])}(?!\S)"
    wanted = re.findall(needed_by_another, makefile, re.MULTILINE)
    return (
        following.startswith("\t")
        or _chain_stopped_early(step, calls)
        or any(re.match(r"(test|check)", rule) for rule in wanted)
    )
