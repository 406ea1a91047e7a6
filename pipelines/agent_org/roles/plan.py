"""The Planner's four documents, and the checks of their consistency and coverage."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field

from pipelines.agent_org.evidence.paths import is_test_path
from resources.digest import digest
from resources.frozen import Frozen

MAX_CHECKS = 20


class Requirement(Frozen):
    id: str
    text: str


class DesignEntry(Frozen):
    id: str
    requirements: tuple[str, ...]
    files: tuple[str, ...]
    change: str


class Check(Frozen):
    id: str
    requirements: tuple[str, ...]
    command: str


class BenchmarkFile(Frozen):
    path: str
    content: str
    append: bool = Field(False, description="True to add `content` to the end of an existing file.")

    def whole(self, existing: bytes | None) -> bytes:
        """Return the file's new content. An addition takes the old file's line ends."""
        if not (self.append and existing):
            return self.content.encode()
        content = self.content.lstrip("\r\n")
        gap = "\n\n" if self.path.endswith(".py") and not content[:1].isspace() else "\n"
        added = "\n" * (not existing.endswith(b"\n")) + gap + content
        line_end = "\r\n" if b"\r\n" in existing else "\n"
        return existing + added.replace("\r\n", "\n").replace("\n", line_end).encode()


class ChangingTest(Frozen):
    test: str
    reason: str


class Plan(Frozen):
    brd: str
    prd: tuple[Requirement, ...]
    sdd: tuple[DesignEntry, ...]
    benchmark: tuple[Check, ...]
    test_files: tuple[BenchmarkFile, ...] = ()
    tests_to_change: tuple[ChangingTest, ...] = ()
    keeps_behaviour: str = Field("", description="Empty, or why no check can fail beforehand.")
    question: str = Field("", description="Empty, or what only the person can settle.")

    @property
    def may_change(self) -> list[str]:
        return [each.test for each in self.tests_to_change]

    def documents(self) -> dict[str, str]:
        """Return the four documents as Markdown, by name."""
        benchmark = [
            f"- {c.id} ({', '.join(c.requirements)}): `{c.command}`" for c in self.benchmark
        ]
        benchmark += [f"- May change: `{t.test}`. {t.reason}" for t in self.tests_to_change]
        if self.keeps_behaviour.strip():
            benchmark.append(f"- Keeps behaviour as it is: {self.keeps_behaviour}")
        for file in self.test_files:
            benchmark.append(
                f"\n{'Added to ' * file.append}`{file.path}`:\n\n{fenced(file.content)}"
            )
        design = [
            f"- {d.id} ({', '.join(d.requirements)}) in {', '.join(d.files)}: {d.change}"
            for d in self.sdd
        ]
        parts = {
            "BRD": [self.brd.strip()],
            "PRD": [f"- {each.id}: {each.text}" for each in self.prd],
            "SDD": design,
            "Benchmark": benchmark,
        }
        return {name.lower(): "\n".join([f"# {name}\n", *part, ""]) for name, part in parts.items()}


class ReviewTest(Frozen):
    """A test with which the Reviewer showed a problem."""

    problem: str
    path: str
    content: str
    command: str


class Citation(Frozen):
    kind: Literal["special_case", "unasked_change"]
    path: str
    lines: str


class Veto(Citation):
    """Lines that a review has rejected. They fail validation for as long as they are there."""

    problem: str


class AcceptedPlan(Plan):
    """The Planner's plan, with what reviews have added to it."""

    review_tests: tuple[ReviewTest, ...] = ()
    vetoes: tuple[Veto, ...] = ()

    @property
    def id(self) -> str:
        """Identify what the Planner wrote, for a person's approval."""
        return digest(self.model_dump(mode="json", include=set(Plan.model_fields)))

    @property
    def adds_only_tests(self) -> bool:
        """True if the Planner's tests are the whole work, so the Coder has nothing to change."""
        designed = {path for entry in self.sdd for path in entry.files}
        supplied = {file.path for file in self.test_files}
        return bool(self.keeps_behaviour.strip() and supplied) and designed <= supplied

    @property
    def commands(self) -> list[str]:
        checks = [each.command for each in self.benchmark]
        return list(dict.fromkeys([*checks, *(each.command for each in self.review_tests)]))

    @property
    def files(self) -> list[str]:
        return [*(each.path for each in self.test_files), *(x.path for x in self.review_tests)]

    def documents(self) -> dict[str, str]:
        documents = super().documents()
        for test in self.review_tests:
            documents["benchmark"] += (
                f"\n- From the review: `{test.command}`. {test.problem}\n"
                f"\n`{test.path}`:\n\n{fenced(test.content)}\n"
            )
        return documents


def fenced(text: str) -> str:
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}\n{text.rstrip()}\n{fence}"


def plan_problems(plan: Plan, existing: Collection[str]) -> list[str]:
    """List a plan's problems, worded for the Planner. `existing` are the repository's files."""
    return [*_blanks(plan), *_coverage(plan), *_paths(plan, existing)]


def _blanks(plan: Plan) -> Iterator[str]:
    if not plan.brd.strip():
        yield "The BRD is empty."
    if not plan.prd:
        yield "The PRD has no requirement."
    if len(plan.benchmark) > MAX_CHECKS:
        yield f"The Benchmark may have {MAX_CHECKS} checks. Let one command run several tests."
    texts = [
        *((each.id, each.text) for each in plan.prd),
        *((each.id, each.change) for each in plan.sdd),
        *((each.id, each.command) for each in plan.benchmark),
    ]
    yield from (f"{name} is empty." for name, text in texts if not text.strip())
    used = Counter(name for name, _ in texts)
    yield from (f"The id {name!r} is used twice." for name, count in used.items() if count > 1)


def _coverage(plan: Plan) -> Iterator[str]:
    known = [each.id for each in plan.prd]
    for entries, kind in ((plan.sdd, "design entry"), (plan.benchmark, "executable check")):
        covered = {name for entry in entries for name in entry.requirements}
        yield from (f"Requirement {name} has no {kind}." for name in known if name not in covered)
        for entry in entries:
            if not entry.requirements:
                yield f"{entry.id} serves no requirement."
            for name in sorted(set(entry.requirements) - set(known)):
                yield f"{entry.id} names {name!r}, which is not in the PRD."


def is_plain_path(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return bool(parts) and "/".join(parts) == path and not {"..", ".git", "/"} & set(parts)


def _paths(plan: Plan, existing: Collection[str]) -> Iterator[str]:
    supplied = [file.path for file in plan.test_files]
    for path in (*supplied, *(path for entry in plan.sdd for path in entry.files)):
        if not is_plain_path(path):
            yield f"{path!r} is not a plain path from the repository's root."
    for path in supplied:
        if not is_test_path(path):
            yield f"{path} is not named or placed like a test, so it cannot be a Benchmark file."
        if supplied.count(path) > 1:
            yield f"{path} is given twice."
    for each in plan.tests_to_change:
        if each.test.partition("::")[0] not in existing:
            yield f"The test to change, {each.test!r}, must be an existing file or FILE::NAME."
        if not each.reason.strip():
            yield f"Say why {each.test} has to change."
