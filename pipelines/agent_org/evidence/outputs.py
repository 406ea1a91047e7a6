"""Parses counts and test names from pytest's JUnit reports and from common runners' output."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any
from xml.etree import ElementTree

from pipelines.agent_org.evidence.runs import Counts, NamedOutcome, Outcome, RunnerReport

PASSED, FAILED, SKIPPED, UNLOADED = Outcome

_WORDS = {
    **dict.fromkeys(["passed", "pass", "passing", "xpassed"], "passed"),
    **dict.fromkeys(["failed", "fail", "failing", "error", "errors", "cancelled"], "failed"),
    **dict.fromkeys(["skipped", "xfailed", "pending", "todo", "ignored"], "skipped"),
}


def read_output(output: str) -> list[RunnerReport]:
    """Return a report for each runner, other than pytest, that finished in `output`."""
    readers = (_unittest, _node, _jest, _vitest, _mocha, _go, _cargo)
    return [report for read in readers if (report := read(output))]


def read_pytest(output: str) -> RunnerReport | None:
    """Parse the output of a pytest that wrote no report, as under tox."""
    ends = _all(r"^(?:=+ )?(no tests ran|\d+ [a-z]+(?:, \d+ [a-z ]+)*) in \d[\d.]*s\b", output)
    tests = [
        (test, FAILED if "::" in test else UNLOADED)
        for test in _all(r"^(?:FAILED|ERROR) (\S+\.\w+(?:::.+?)?)(?: - .*)?$", output)
    ]
    return _report(ends, tests)


def _all(pattern: str, output: str) -> list[Any]:
    return re.findall(pattern, output, re.MULTILINE)


def _count(text: str) -> Counts:
    """Read `3 passed, 1 failed`, in any runner's words."""
    counts = Counts()
    for number, word in re.findall(r"\b(\d{1,9}) ([a-z]+)", text):
        if word in _WORDS:
            counts += Counts(**{_WORDS[word]: int(number)})
    return counts


def _report(ends: list[str], tests: Iterable[NamedOutcome], failed: int = 0) -> RunnerReport | None:
    counts = _count(" ".join(ends)) + Counts(failed=failed)
    return RunnerReport(len(ends), counts, tuple(tests)) if ends else None


def _unittest(output: str) -> RunnerReport | None:
    ends = []
    for total, rest in _all(r"^Ran (\d{1,9}) tests? in \S+\n\n(?:OK|FAILED|NO TESTS)(.*)", output):
        totals = {key: int(n) for key, n in re.findall(r"[(,] ?([a-z ]+)=(\d{1,9})", rest)}
        failed = sum(totals.get(key, 0) for key in ("failures", "errors", "unexpected successes"))
        skipped = totals.get("skipped", 0) + totals.get("expected failures", 0)
        # Each failing subtest is counted as a failure, though the test is counted once.
        passed = max(int(total) - failed - skipped, 0)
        ends.append(f"{passed} passed, {failed} failed, {skipped} skipped")
    tests = []
    named = r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([\w.]+)\) ?(.*)"
    for name, owner, case in _all(named, output):
        if "_FailedTest" in owner:
            tests.append((name.replace(".", "/") + ".py", UNLOADED))
        else:
            test = dotted_to_id(owner.removesuffix(f".{name}"), name)
            tests.append((f"{test}[{case}]" if case else test, FAILED))
    return _report(ends, tests)


def _node(output: str) -> RunnerReport | None:
    """Parse TAP from any runner, or the default report of `node --test`."""
    if blocks := _all(r"^ℹ tests \d+\n((?:ℹ \w+ \d+\n)+)", output):
        failing = _all(r"^test at .*\n✖ (.+?)(?: \([\d.]+ms\))?$", output)
        ends = [re.sub(r"(\w+) (\d+)", r"\2 \1", block) for block in blocks]
        return _report(ends, [_node_test(name, FAILED) for name in failing])
    plans = _all(r"^1\.\.\d+\b", output)
    tests = []
    line = r"^ *(not )?ok\b(?: \d+)?(?: -)?(?: (?! )(.*))?$((?:\n ++(?!(?:not )?ok\b|# ).*)*)"
    for failed, name, details in _all(line, output):
        name, *directive = re.split(r"(?i)(?:^| )# (?:skip|todo)", name)
        if "type: 'suite'" in details and not (failed and "subtestsFailed" not in details):
            continue
        outcome = SKIPPED if directive else FAILED if failed else PASSED
        tests.append(_node_test(name or "unnamed", outcome))
    return RunnerReport(len(plans), Counts.of(o for _, o in tests), tuple(tests)) if plans else None


def _node_test(name: str, outcome: Outcome) -> NamedOutcome:
    """Node names a whole file, by its absolute path, when no test in it has reported."""
    if not re.fullmatch(r"\S+\.[cm]?[jt]s", name):
        return name, outcome
    return name.rpartition("/")[2], UNLOADED if outcome is FAILED else outcome


def _jest(output: str) -> RunnerReport | None:
    ends = _all(r"^Tests: +(.*\d+ total)$", output) + _all(r"^No tests found, exiting", output)
    tests: dict[str, Outcome] = {}  # Jest prints each failure a second time at the end.
    file = ""
    for heading, name in _all(r"^ ?(?:FAIL|PASS) +(?:\S+ )??(\S+\.\w+)|^  ● (.+)", output):
        file = heading.removeprefix("./") or file
        if name == "Test suite failed to run":
            tests[file] = UNLOADED
        elif name and name != "Console":
            tests[f"{file}::{name}"] = FAILED
    return _report(ends, tests.items(), failed=list(tests.values()).count(UNLOADED))


def _vitest(output: str) -> RunnerReport | None:
    ends = _all(r"^ +Tests  (no tests|\d.*\(\d+\))$", output)
    ends += _all(r"^No test files found, exiting", output)
    tests = {
        f"{file}::{name}" if name else file: FAILED if name else UNLOADED
        for file, name in _all(r"^ FAIL  (?:\|\S+\| +)?(\S+)(?: > (.+)| \[ .*)$", output)
    }
    return _report(ends, tests.items(), failed=list(tests.values()).count(UNLOADED))


def _mocha(output: str) -> RunnerReport | None:
    ends = _all(r"^  (\d+ passing \(\w+\)(?:\n  \d+ (?:pending|failing))*)", output)
    details = output.partition(" failing\n")[2]
    titles = _all(r"^  \d+\) ((?:.*\n {5,}){0,20}?.*):$", details)
    return _report(ends, [(" ".join(title.split()), FAILED) for title in titles])


def _go(output: str) -> RunnerReport | None:
    """Parse Go's output. Without -v it names no passing test, so a package counts as a test."""
    tests: list[NamedOutcome] = []
    within: list[NamedOutcome] = []
    seen, verbose = False, "=== RUN" in output
    line = r"^ *--- (PASS|FAIL|SKIP): (\S+)|^(ok  |FAIL|\?   )\t(\S+)(.*)"
    for word, name, verdict, package, rest in _all(line, output):
        if name:
            within.append((name, {"PASS": PASSED, "FAIL": FAILED, "SKIP": SKIPPED}[word]))
            continue
        if verdict == "FAIL" and FAILED not in dict(within).values():
            tests.append((package, UNLOADED))
        elif verdict == "ok  " and not within and "[no tests to run]" not in rest:
            tests.append((package, PASSED))
        elif verdict == "FAIL" and not verbose:
            tests.append((package, FAILED))
        tests += [(f"{package}::{name}", outcome) for name, outcome in within]
        within, seen = [], True
    return RunnerReport(1, Counts.of(o for _, o in tests), tuple(tests)) if seen else None


def _cargo(output: str) -> RunnerReport | None:
    ends = _all(r"^test result: \w+\. (\d+ passed; \d+ failed; \d+ ignored)", output)
    outcomes = {"ok": PASSED, "FAILED": FAILED, "ignored": SKIPPED}
    named = _all(r"^test (.+) \.\.\. (ok|FAILED|ignored)\b", output) or [
        (name, "FAILED") for name in _all(r"^---- (.+) stdout ----$", output)
    ]
    # A documentation test is named after its line, which any edit above it moves.
    doc_test = re.compile(r"^(\S+) - (.*?) ?\(line \d+\)")
    tests = [(doc_test.sub(r"\1::\2", name), outcomes[word]) for name, word in named]
    report = _report(ends, tests)
    return report and RunnerReport(1, report.counts, report.tests)


def read_reports(written: bytes) -> RunnerReport | None:
    """Sum pytest's JUnit reports, written one after another. None if none is complete."""
    parsed = map(_parse_xml, written.split(b"<?xml")[1:])
    reports = [report for report in parsed if report is not None]
    tests = tuple(
        (_junit_test_id(case), _junit_outcome(case))
        for report in reports
        for case in report.iter("testcase")
        # A test that ends the session leaves an entry with no name.
        if case.get("name")
    )
    return RunnerReport(len(reports), Counts.of(o for _, o in tests), tests) if reports else None


def _parse_xml(report: bytes) -> ElementTree.Element | None:
    # Parse it as text without its declaration, so that it can set no encoding and define no entity.
    text = report.partition(b"?>")[2].decode(errors="replace").lstrip()
    text = text[: text.rfind(">") + 1]  # The next report may have been cut off as it began.
    try:
        return ElementTree.fromstring(text) if text.startswith("<testsuite") else None
    except ElementTree.ParseError:
        return None


def _junit_outcome(case: ElementTree.Element) -> Outcome:
    if case.find("error[@message='collection failure']") is not None:
        return Outcome.UNLOADED
    if case.find("failure") is not None or case.find("error") is not None:
        return Outcome.FAILED
    return Outcome.PASSED if case.find("skipped") is None else Outcome.SKIPPED


def _junit_test_id(case: ElementTree.Element) -> str:
    file, owner, name = (case.get(key, "") for key in ("file", "classname", "name"))
    if not owner:
        return file or name
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{owner}.".startswith(f"{module}."):
        return "::".join([file, *owner[len(module) :].split(".")[1:], name])
    # `file` is where an inherited or wrapped test was defined, not where it was collected.
    return dotted_to_id(owner, name)


def dotted_to_id(owner: str, name: str) -> str:
    """Turn `tests.test_a.TestB` and `test_c` into `tests/test_a.py::TestB::test_c`."""
    first, *rest = owner.split(".")
    module = list(takewhile(lambda part: not part.lstrip("_")[:1].isupper(), rest))
    return "::".join(["/".join([first, *module]) + ".py", *rest[len(module) :], name])
