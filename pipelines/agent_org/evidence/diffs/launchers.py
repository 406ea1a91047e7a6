"""Changes to the Makefile or the script that a test command starts."""

import posixpath
import re
from collections.abc import Sequence

from pipelines.agent_org.evidence import shell
from pipelines.agent_org.evidence.diffs.edits import Edit
from pipelines.agent_org.evidence.paths import is_test_path

_INTERPRETER = r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl|source"
_CHECKING = re.compile(r"(?<![a-z])((run)?tests?|checks?|ci|verify|validate|specs?)(?![a-z])")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?![:=])([^;]*)(.*)")
_VARIABLE = re.compile(r"(?:override )?([\w.]+) *[:+?!]*=")
_ALWAYS_READ = {
    "SHELL",
    ".SHELLFLAGS",
    "MAKEFLAGS",
    ".DEFAULT_GOAL",
    ".IGNORE",
    ".ONESHELL",
    "PATH",
}


def alteration(edit: Edit, commands: Sequence[str]) -> str | None:
    for command in commands:
        for step in shell.steps(command):
            make = shell.after("g?make", step)
            if make is not None and _changes_make(edit, make):
                return f"changes what `{command}` does."
            if _starts(step, edit) and _lines(edit.old) != _lines(edit.new):
                return f"is the script that `{command}` runs, and was changed."
    return None


def _starts(step: list[str], edit: Edit) -> bool:
    """Whether the step runs this file as a check. A command may run the product too."""
    arguments = shell.after(_INTERPRETER, step)
    words = [word for word in (step if arguments is None else arguments) if word[:1] != "-"]
    if not words or not f"/{edit.path}".endswith(f"/{posixpath.normpath(words[0])}"):
        return False
    # A file of tests has finer rules of its own, which let new tests in.
    has_rules = is_test_path(edit.path) and edit.suffix not in ("", ".sh", ".bash")
    return not has_rules and edit.before is not None and bool(_CHECKING.search(" ".join(words[:2])))


def _lines(text: str) -> list[str]:
    lines = (line.rstrip() for line in text.replace("\\\n", " ").split("\n"))
    return [line for line in lines if line and not re.match(r"\s*#(?!!)", line)]


def _changes_make(edit: Edit, arguments: list[str]) -> bool:
    if (
        edit.name not in ("Makefile", "makefile", "GNUmakefile", *arguments)
        and edit.suffix != ".mk"
    ):
        return False
    goals = {word for word in arguments if re.fullmatch(r"\w[\w:./-]*", word)}
    return _reached(edit.old, goals) != _reached(edit.new, goals)


def _reached(makefile: str, goals: set[str]) -> list[str]:
    """The lines that say how the goals are checked, as opposed to how files are built."""
    lines: list[tuple[set[str], str]] = []
    targets: set[str] = set()
    for line in _lines(makefile):
        if line.startswith("\t"):
            owners = targets
        elif variable := _VARIABLE.match(line):
            owners = {variable[1]}
        elif rule := _RULE.match(line):
            owners = targets = set(rule[1].split())
            goals = goals or {name for name in targets if not name.startswith(".")}
        else:
            owners = _ALWAYS_READ  # An include, an export or a condition can bear on anything.
        lines.append((owners, " ".join(line.split())))
    wanted = goals | _ALWAYS_READ
    while True:
        reached = [line for owners, line in lines if owners & wanted]
        text = "\n".join(reached)
        more = set(re.findall(r"\$[({](\w+)", text))
        more |= {word for word in re.findall(r"[\w.-]+", text) if _CHECKING.search(word)}
        if more <= wanted:
            return reached
        wanted |= more
