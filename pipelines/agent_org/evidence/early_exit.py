"""Detects that a command stopped before it had run all of its tests."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pipelines.agent_org.evidence import shell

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
