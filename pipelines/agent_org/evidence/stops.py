"""Signs that a command stopped before it had run all of its tests."""

import re

from pipelines.agent_org.evidence import shell

_RUNNER = r"py\.?test|unittest|tox|nox|jest|vitest|mocha|bats|--test|tests?(:.*)?|make"
_GAVE_UP = {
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
_FAIL_FAST = re.compile(r"--?(bail|fail-?fast)\b|\bunittest\b.* -[vb]*f\b|\b(mocha|jest)\b.* -b\b")


def cut_short(command: str, output: str, *, failed: bool, calls: int, makefile: str) -> str | None:
    """Why tests may have been left out of a run in which runners reported `calls` times."""
    if not failed:
        return _first_sign(_GAVE_UP, output)
    if sign := _first_sign(_GAVE_UP | _STOPPED_AT_FAILURE, output):
        return sign
    # npm and its kin print the script that they are about to run.
    scripts = [command, *re.findall(r"^> \S+@\S* .*\n> (.+)", output, re.MULTILINE)]
    if any(_FAIL_FAST.search(script) for script in scripts):
        return "the runner is told to stop at the first failure"
    if "error: test failed, to rerun" in output and "--no-fail-fast" not in command:
        return "cargo stops at the first target that fails, unless it is given --no-fail-fast"
    if any(_chain_broke(script, calls) for script in scripts):
        return "a step before && failed"
    return "make stopped at a step that failed" if _make_broke(output, makefile, calls) else None


def _first_sign(signs: dict[str, str], output: str) -> str | None:
    return next((why for sign, why in signs.items() if re.search(sign, output, re.MULTILINE)), None)


def _chain_broke(command: str, calls: int) -> bool:
    """A chain is known to have reached its end only if that is a runner, and all have reported."""
    if "&&" not in command:
        return False
    steps = shell.steps(command.rpartition("&&")[0])
    last = shell.steps(command.rpartition("&&")[2])[:1]
    return not any(map(_runs_tests, last)) or calls <= sum(map(_runs_tests, steps))


def _runs_tests(step: list[str]) -> bool:
    # `cd tests` and `ruff check tests` name a folder; `go test` and `./run test` name a job.
    jobs = [word for word in step if not re.fullmatch(r"(.*/)?tests/?", word)]
    return (
        step[0] not in ("cd", "test")
        and "install" not in step
        and (shell.after(_RUNNER, jobs) is not None)
    )


def _make_broke(output: str, makefile: str, calls: int) -> bool:
    """Make names the line that failed. Was there more to do after it?"""
    failure = re.search(r"^make: \*\*\* \[\w*[Mm]akefile:(\d{1,9}): (\S+)\]", output, re.MULTILINE)
    if not failure:
        return False
    rest = "\n".join(makefile.split("\n")[int(failure[1]) - 1 :]).replace("\\\n", " ")
    step, _, following = rest.partition("\n")
    needed_by_another = rf"^(?!\.|all\b)[\w-]+:.*(?<!\S){re.escape(failure[2])}(?!\S)"
    wanted = re.findall(needed_by_another, makefile, re.MULTILINE)
    return (
        following.startswith("\t")
        or _chain_broke(step, calls)
        or any(re.match(r"(test|check)", rule) for rule in wanted)
    )
