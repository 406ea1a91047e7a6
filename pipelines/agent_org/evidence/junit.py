"""Reading pytest's JUnit reports back into its own test ids."""

from itertools import takewhile
from xml.etree import ElementTree

from pipelines.agent_org.evidence.runs import Counts, Outcome, Tally


def read_reports(written: bytes) -> Tally | None:
    """Add up reports that were written one after another. None if there is no whole one."""
    reports = [
        report for text in written.split(b"<?xml")[1:] if (report := _parse(text)) is not None
    ]
    tests = tuple(
        (_test_id(case), _outcome(case))
        for report in reports
        for case in report.iter("testcase")
        # A test that ends the session leaves an entry with no name.
        if case.get("name")
    )
    return Tally(len(reports), Counts.of(o for _, o in tests), tests) if reports else None


def _parse(report: bytes) -> ElementTree.Element | None:
    # As text and without its declaration, so that it can name no encoding and define no entity.
    text = report.partition(b"?>")[2].decode(errors="replace").lstrip()
    text = text[: text.rfind(">") + 1]  # The next report may have been cut off as it began.
    try:
        return ElementTree.fromstring(text) if text.startswith("<testsuite") else None
    except ElementTree.ParseError:
        return None


def _outcome(case: ElementTree.Element) -> Outcome:
    if case.find("error[@message='collection failure']") is not None:
        return Outcome.UNLOADED
    if case.find("failure") is not None or case.find("error") is not None:
        return Outcome.FAILED
    return Outcome.PASSED if case.find("skipped") is None else Outcome.SKIPPED


def _test_id(case: ElementTree.Element) -> str:
    file, owner, name = (case.get(key, "") for key in ("file", "classname", "name"))
    if not owner:
        return file or name
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{owner}.".startswith(f"{module}."):
        return "::".join([file, *owner[len(module) :].split(".")[1:], name])
    # `file` is where an inherited or wrapped test was defined, not where it was collected.
    return dotted_to_id(owner, name)


def dotted_to_id(owner: str, name: str) -> str:
    """`tests.test_a.TestB` and `test_c` make `tests/test_a.py::TestB::test_c`."""
    first, *rest = owner.split(".")
    module = list(takewhile(lambda part: not part.lstrip("_")[:1].isupper(), rest))
    return "::".join(["/".join([first, *module]) + ".py", *rest[len(module) :], name])
