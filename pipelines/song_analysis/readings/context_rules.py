"""Chooses among a word's readings by its neighbours, with rules from a language's `contexts.txt`.

A rule is a row of three columns: the spelling, the reading, and a regular expression in which `_`
stands for the spelling. The first rule that matches wins, and one with no expression always
matches. A `?` after the reading says that the rule only gives the likeliest one. A row
`name = expression` defines `{name}` for the rows below it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_WINDOW = 12  # how many characters a rule sees on each side


@dataclass(frozen=True, slots=True)
class Rule:
    reading: str
    is_uncertain: bool
    context: str


def context(line: str, start: int, end: int) -> str:
    """Return the text around `line[start:end]`, with `_` in its place."""
    return f"{line[max(start - _WINDOW, 0) : start]}_{line[end : end + _WINDOW]}"


def matching(package: str, spelling: str, *contexts: str) -> Iterator[Rule]:
    """Yield the package's rules for `spelling` that match one of the contexts, best first."""
    for rule in _rules(package).get(spelling, ()):
        if any(re.search(rule.context, around) for around in contexts):
            yield rule


@cache
def _rules(package: str) -> dict[str, list[Rule]]:
    rules: dict[str, list[Rule]] = {}
    names: dict[str, str] = {}
    for row in (files(package) / "contexts.txt").read_text(encoding="utf-8").splitlines():
        if not row or row.startswith("#"):
            continue
        spelling, reading, *rest = row.split()
        pattern = re.sub(r"\{([a-z]+)\}", lambda name: f"(?:{names[name[1]]})", "".join(rest))
        if reading == "=":
            names[spelling] = pattern
        else:
            rule = Rule(reading.removesuffix("?"), reading.endswith("?"), pattern)
            rules.setdefault(spelling, []).append(rule)
    return rules
