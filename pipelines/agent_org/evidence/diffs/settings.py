"""Changes to the files that decide which tests run, and how."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

from pipelines.agent_org.evidence.diffs import launchers
from pipelines.agent_org.evidence.diffs.edits import Edit

_ALL_SETTINGS = re.compile(
    r"""(^|/)(
        (jest|vitest|playwright|ava)\.(config|setup|workspace)\.\w+ | karma\.conf\.\w+
      | setupTests\.\w+ | \.mocharc(\.\w+)? | \.rspec | phpunit\.xml(\.dist)? | noxfile\.py
      | \.?pytest\.toml | tox\.toml | junit-platform\.properties | nextest\.toml
    )$""",
    re.VERBOSE,
)
_LOADED_UNASKED = re.compile(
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


def alteration(edit: Edit, commands: Sequence[str]) -> str | None:
    """What the edit does to the way the tests are run, as the rest of a sentence."""
    if edit.before is None and _RUNNER_NAME.fullmatch(edit.path):
        return "would be imported in place of the test runner."
    is_path_file = edit.suffix == ".pth" and "\0" not in edit.new  # Weights share the suffix.
    if edit.after is not None and (is_path_file or _LOADED_UNASKED.search(edit.path)):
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
    return launchers.alteration(edit, commands)


def _differs(read: "_Reader", edit: Edit, commands: Sequence[str]) -> bool:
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
