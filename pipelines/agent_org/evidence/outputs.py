"""Counts and test names from what the common runners print."""

import re
from collections.abc import Iterable

from pipelines.agent_org.evidence.junit import dotted_to_id
from pipelines.agent_org.evidence.runs import Counts, Named, Outcome, Tally

PASSED, FAILED, SKIPPED, UNLOADED = Outcome

_WORDS = {
    **dict.fromkeys(["passed", "pass", "passing", "xpassed"], "passed"),
    **dict.fromkeys(["failed", "fail", "failing", "error", "errors", "cancelled"], "failed"),
    **dict.fromkeys(["skipped", "xfailed", "pending", "todo", "ignored"], "skipped"),
}


def read_output(output: str) -> list[Tally]:
    """One tally for each runner, other than pytest, that came to its end in `output`."""
    readers = (_unittest, _node, _jest, _vitest, _mocha, _go, _cargo)
    return [tally for read in readers if (tally := read(output))]


def read_pytest(output: str) -> Tally | None:
    """For a pytest that wrote no report, as under tox, which drops the environment."""
    ends = _all(r"^(?:=+ )?(no tests ran|\d+ [a-z]+(?:, \d+ [a-z ]+)*) in \d[\d.]*s\b", output)
    tests = [
        (test, FAILED if "::" in test else UNLOADED)
        for test in _all(r"^(?:FAILED|ERROR) (\S+\.\w+(?:::.+?)?)(?: - .*)?$", output)
    ]
    return _tally(ends, tests)


def _all(pattern: str, output: str) -> list[str]:
    return re.findall(pattern, output, re.MULTILINE)


def _rows(pattern: str, output: str) -> list[tuple[str, ...]]:
    return re.findall(pattern, output, re.MULTILINE)


def _count(text: str) -> Counts:
    """Read `3 passed, 1 failed`, in any runner's words."""
    counts = Counts()
    for number, word in re.findall(r"\b(\d{1,9}) ([a-z]+)", text):
        if word in _WORDS:
            counts += Counts(**{_WORDS[word]: int(number)})
    return counts


def _tally(ends: list[str], tests: Iterable[Named], *, more_failed: int = 0) -> Tally | None:
    counts = _count(" ".join(ends)) + Counts(failed=more_failed)
    return Tally(len(ends), counts, tuple(tests)) if ends else None


def _unittest(output: str) -> Tally | None:
    ends = []
    for total, rest in _rows(r"^Ran (\d{1,9}) tests? in \S+\n\n(?:OK|FAILED|NO TESTS)(.*)", output):
        said = {key: int(n) for key, n in re.findall(r"[(,] ?([a-z ]+)=(\d{1,9})", rest)}
        failed = sum(said.get(key, 0) for key in ("failures", "errors", "unexpected successes"))
        skipped = said.get("skipped", 0) + said.get("expected failures", 0)
        # Each failing subtest is counted as a failure, though the test is counted once.
        passed = max(int(total) - failed - skipped, 0)
        ends.append(f"{passed} passed, {failed} failed, {skipped} skipped")
    tests = []
    named = r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([\w.]+)\) ?(.*)"
    for name, owner, case in _rows(named, output):
        if "_FailedTest" in owner:
            tests.append((name.replace(".", "/") + ".py", UNLOADED))
        else:
            test = dotted_to_id(owner.removesuffix(f".{name}"), name)
            tests.append((f"{test}[{case}]" if case else test, FAILED))
    return _tally(ends, tests)


def _node(output: str) -> Tally | None:
    """TAP from any runner, and the report that `node --test` prints for people."""
    if blocks := _all(r"^ℹ tests \d+\n((?:ℹ \w+ \d+\n)+)", output):
        failing = _all(r"^test at .*\n✖ (.+?)(?: \([\d.]+ms\))?$", output)
        ends = [re.sub(r"(\w+) (\d+)", r"\2 \1", block) for block in blocks]
        return _tally(ends, [_node_test(name, FAILED) for name in failing])
    plans = _all(r"^1\.\.\d+\b", output)
    tests = []
    line = r"^ *(not )?ok\b(?: \d+)?(?: -)?(?: (?! )(.*))?$((?:\n ++(?!(?:not )?ok\b|# ).*)*)"
    for failed, name, details in _rows(line, output):
        name, *directive = re.split(r"(?i)(?:^| )# (?:skip|todo)", name)
        if "type: 'suite'" in details and not (failed and "subtestsFailed" not in details):
            continue
        outcome = SKIPPED if directive else FAILED if failed else PASSED
        tests.append(_node_test(name or "unnamed", outcome))
    return Tally(len(plans), Counts.of(o for _, o in tests), tuple(tests)) if plans else None


def _node_test(name: str, outcome: Outcome) -> Named:
    """Node names a whole file, by its absolute path, when no test in it has reported."""
    if not re.fullmatch(r"\S+\.[cm]?[jt]s", name):
        return name, outcome
    return name.rpartition("/")[2], UNLOADED if outcome is FAILED else outcome


def _jest(output: str) -> Tally | None:
    ends = _all(r"^Tests: +(.*\d+ total)$", output) + _all(r"^No tests found, exiting", output)
    tests: dict[str, Outcome] = {}  # Jest prints each failure a second time at the end.
    file = ""
    for heading, name in _rows(r"^ ?(?:FAIL|PASS) +(?:\S+ )??(\S+\.\w+)|^  ● (.+)", output):
        file = heading.removeprefix("./") or file
        if name == "Test suite failed to run":
            tests[file] = UNLOADED
        elif name and name != "Console":
            tests[f"{file}::{name}"] = FAILED
    return _tally(ends, tests.items(), more_failed=list(tests.values()).count(UNLOADED))


def _vitest(output: str) -> Tally | None:
    ends = _all(r"^ +Tests  (no tests|\d.*\(\d+\))$", output)
    ends += _all(r"^No test files found, exiting", output)
    tests = {
        f"{file}::{name}" if name else file: FAILED if name else UNLOADED
        for file, name in _rows(r"^ FAIL  (?:\|\S+\| +)?(\S+)(?: > (.+)| \[ .*)$", output)
    }
    return _tally(ends, tests.items(), more_failed=list(tests.values()).count(UNLOADED))


def _mocha(output: str) -> Tally | None:
    ends = _all(r"^  (\d+ passing \(\w+\)(?:\n  \d+ (?:pending|failing))*)", output)
    details = output.partition(" failing\n")[2]
    titles = _all(r"^  \d+\) ((?:.*\n {5,}){0,20}?.*):$", details)
    return _tally(ends, [(" ".join(title.split()), FAILED) for title in titles])


def _go(output: str) -> Tally | None:
    """Without -v, Go names no test that passed, so each package stands in as a test."""
    tests: list[Named] = []
    within: list[Named] = []
    seen, verbose = False, "=== RUN" in output
    line = r"^ *--- (PASS|FAIL|SKIP): (\S+)|^(ok  |FAIL|\?   )\t(\S+)(.*)"
    for word, name, verdict, package, rest in _rows(line, output):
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
    return Tally(1, Counts.of(o for _, o in tests), tuple(tests)) if seen else None


def _cargo(output: str) -> Tally | None:
    ends = _all(r"^test result: \w+\. (\d+ passed; \d+ failed; \d+ ignored)", output)
    outcomes = {"ok": PASSED, "FAILED": FAILED, "ignored": SKIPPED}
    named = _rows(r"^test (.+) \.\.\. (ok|FAILED|ignored)\b", output) or [
        (name, "FAILED") for name in _all(r"^---- (.+) stdout ----$", output)
    ]
    # A documentation test is named after its line, which any edit above it moves.
    doc_test = re.compile(r"^(\S+) - (.*?) ?\(line \d+\)")
    tally = _tally(ends, [(doc_test.sub(r"\1::\2", name), outcomes[word]) for name, word in named])
    return tally and Tally(1, tally.counts, tally.tests)
