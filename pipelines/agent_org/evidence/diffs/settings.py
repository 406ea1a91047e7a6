"""Detects changes to the settings, Makefiles and scripts that decide which tests run, and how."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

from pipelines.agent_org.evidence import shell
from pipelines.agent_org.evidence.diffs.edits import FileEdit
from pipelines.agent_org.evidence.paths import is_test_path

_ALL_SETTINGS = re.compile(
    r"""(^|/)(
        (jest|vitest|playwright|ava)\.(config|setup|workspace)\.\w+ | karma\.conf\.\w+
      | setupTests\.\w+ | \.mocharc(\.\w+)? | \.rspec | phpunit\.xml(\.dist)? | noxfile\.py
      | \.?pytest\.toml | tox\.toml | junit-platform\.properties | nextest\.toml
    )$""",
    re.VERBOSE,
)
_AUTO_LOADED = re.compile(
    r"(^|/)((site|user)customize(\.py$|/)|[^/]*\.(dist|egg)-info/entry_points\.txt$"
    r"|\.?venv/|node_modules/)|\.pyc$"
)
_RUNNER_NAME = re.compile(
    r"((src|lib|tests?)/)?(_?pytest|unittest|pluggy|doctest|xdist)(\.py|/.*\.py)"
)
_RISKY_LINES = {
    ".gitattributes": r"\b(filter=(?!lfs\b)|export-(ignore|subst)|working-tree-encoding|ident\b)"
    r"|(test|spec|\.py\b|^\* ).*(-diff|\bbinary\b|merge=)",
    ".npmrc": r"script-shell|node-options|ignore-scripts",
    "Cargo.toml": r"^(test|doctest|harness|autotests) *= *false",
    "config.toml": r"^runner *=",
    "pom.xml": r"skipTests|maven\.test\.(skip|failure)|testFailureIgnore",
    "build.gradle": r"ignoreFailures|excludeTestsMatching|test\.enabled",
    "build.gradle.kts": r"ignoreFailures|excludeTestsMatching|test\.enabled",
    "setup.py": r"pytest11",
}

_INTERPRETER = r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl|source"
_CHECKING = re.compile(r"(?<![a-z])((run)?tests?|checks?|ci|verify|validate|specs?)(?![a-z])")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?![:=])([^;]*)(.*)")
_VARIABLE = re.compile(r"(?:override )?([\w.]+) *[:+?!]*=")
_MAKE_SETTINGS = {"MAKEFLAGS", ".DEFAULT_GOAL", ".IGNORE", ".ONESHELL"}
_ALWAYS_READ = {"SHELL", ".SHELLFLAGS", "PATH", *_MAKE_SETTINGS}


def settings_change(edit: FileEdit, commands: Sequence[str]) -> str | None:
    """Describe how the edit changes the way tests run, as the rest of a sentence, or None."""
    if edit.before is None and _RUNNER_NAME.fullmatch(edit.path):
        return "would be imported in place of the test runner."
    is_path_file = edit.suffix == ".pth" and "\0" not in edit.new  # Weights share the suffix.
    if edit.after is not None and (is_path_file or _AUTO_LOADED.search(edit.path)):
        return "is loaded ahead of the tests, and can change what they report."
    if risky := _RISKY_LINES.get(edit.name):
        added = set(edit.new.splitlines()) - set(edit.old.splitlines())
        if line := min((line for line in added if re.search(risky, line)), default=None):
            return f"gains `{line.strip()[:80]}`, which can change what is tested."
    if _ALL_SETTINGS.search(edit.path) and edit.old.split() != edit.new.split():
        return "holds test settings, and was changed."
    # Even an empty pytest.ini takes the place of the settings in every other file.
    has_table = edit.name == "pyproject.toml" and "[tool.pytest" in edit.old + edit.new
    if None in (edit.before, edit.after) and (has_table or edit.name.endswith("pytest.ini")):
        return "decides where pytest's settings come from, and was added or deleted."
    if (read := _READERS.get(edit.name)) and _differs(read, edit, commands):
        return "has different test settings than before."
    return _launcher_change(edit, commands)


def _differs(read: "_Reader", edit: FileEdit, commands: Sequence[str]) -> bool:
    try:
        return read(edit.old, commands) != read(edit.new, commands)
    except (ValueError, AttributeError, TypeError, RecursionError, configparser.Error):
        return edit.before is not None  # A new file that nothing can read sets nothing.


def _pyproject(text: str, _: Sequence[str]) -> object:
    document = tomllib.loads(text)
    pytest = _at(document, "tool", "pytest")
    # Registering a marker for a new test changes nothing for the old ones.
    options = {**pytest, **pytest.get("ini_options", {}), "ini_options": None, "markers": None}
    return (
        options,
        _at(document, "tool", "tox"),
        _at(document, "tool", "coverage", "report").get("fail_under"),
        _at(document, "project", "entry-points", "pytest11"),
        _at(document, "tool", "poetry", "plugins", "pytest11"),
    )


def _at(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document.get(key, {})
    return document


def _ini(text: str, _: Sequence[str]) -> object:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {
        (section, key): value.split()
        for section in parser.sections()
        for key, value in parser[section].items()
        if re.fullmatch(r"(tool:)?pytest|testenv.*", section) or key == "pytest11"
        if key not in ("markers", "deps")
    }


def _package(text: str, commands: Sequence[str]) -> object:
    document = json.loads(text or "{}")
    scripts = document.get("scripts", {})
    wanted = ["test", *re.findall(r"[\w:-]+", " ".join(commands))]
    used: dict[str, str] = {}
    while wanted:
        word = wanted.pop()
        for name in {word, f"pre{word}", f"post{word}"} & scripts.keys() - used.keys():
            used[name] = scripts[name]
            wanted += re.findall(r"[\w:-]+", scripts[name])
    return used, [document.get(key) for key in ("jest", "mocha", "ava", "vitest", "tap")]


def _vite(text: str, _: Sequence[str]) -> object:
    return ["".join(block.split()) for block in re.findall(r"(?s)\btest *:.*", text)]


_Reader = Callable[[str, Sequence[str]], object]
_READERS: dict[str, _Reader] = {
    "pyproject.toml": _pyproject,
    "package.json": _package,
    **dict.fromkeys([f"vite.config.{kind}" for kind in ("js", "mjs", "ts", "mts")], _vite),
    **dict.fromkeys(["pytest.ini", ".pytest.ini", "setup.cfg", "tox.ini"], _ini),
}


def _launcher_change(edit: FileEdit, commands: Sequence[str]) -> str | None:
    """Describe a change to the Makefile or script that a test command starts, or return None."""
    for command in commands:
        for step in shell.steps(command):
            make = shell.arguments_of("g?make", step)
            if make is not None and _changes_make(edit, make):
                return f"changes what `{command}` does."
            if _starts(step, edit) and _lines(edit.old) != _lines(edit.new):
                return f"is the script that `{command}` runs, and was changed."
    return None


def _starts(step: list[str], edit: FileEdit) -> bool:
    """Whether the step runs this file as a check. A command may run the product too."""
    arguments = shell.arguments_of(_INTERPRETER, step)
    words = [word for word in (step if arguments is None else arguments) if word[:1] != "-"]
    if not words or not f"/{edit.path}".endswith(f"/{posixpath.normpath(words[0])}"):
        return False
    # A test file has finer rules of its own, which allow new tests.
    has_rules = is_test_path(edit.path) and edit.suffix not in ("", ".sh", ".bash")
    return not has_rules and edit.before is not None and bool(_CHECKING.search(" ".join(words[:2])))


def _lines(text: str) -> list[str]:
    lines = (line.rstrip() for line in text.replace("\\\n", " ").split("\n"))
    return [line for line in lines if line and not re.match(r"\s*#(?!!)", line)]


def _changes_make(edit: FileEdit, arguments: list[str]) -> bool:
    names = ("Makefile", "makefile", "GNUmakefile", *arguments)
    if edit.name not in names and edit.suffix != ".mk":
        return False
    goals = {word for word in arguments if re.fullmatch(r"\w[\w:./-]*", word)}
    return _reached(edit.old, goals) != _reached(edit.new, goals)


def _reached(makefile: str, goals: set[str]) -> list[str]:
    """Return the lines that define how the goals are checked, not how files are built."""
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
            owners = _ALWAYS_READ  # An include, export or condition can affect anything.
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
