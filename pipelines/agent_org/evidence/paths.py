"""Which files belong to the tests, and which of them the plan allows to change."""

import posixpath
import re
from collections.abc import Collection

_FOLDER = re.compile(
    r"(^|/)((unit_?|integration_?)?tests?|__tests__|testdata|test[_-]data|e2e"
    r"|__snapshots__|__fixtures__|__mocks__)/",
    re.IGNORECASE,
)
_FILE = re.compile(
    r"""(^|/)(
        (conftest|tests?|test_[^/]*|[^/]*_tests?)\.py
      | ([^/]*[._-](test|spec)|tests?|test-[^/]*)\.[cm]?[jt]sx?
      | [^/]*_(test|spec)\.(go|rb|rs|exs|dart|c|cc|cpp)
      | test_[^/]*\.(rb|c|cc|cpp) | tests\.rs
      | [^/]*(Test|Tests|[a-z]IT)\.(java|kt|scala|cs|php|swift)
      | (tests?([_-][^/]*)?|[^/]*[_-]tests?)\.(ba)?sh
      | [^/]*\.(bats|snap|ambr|golden)
      | spec/(.*\.(rb|[jt]s)|fixtures/.*)
    )$""",
    re.VERBOSE,
)
_STARTS_WITH_FILE = re.compile(r"[^:\[]+\.\w+(?=::|$)")


def is_test_path(path: str) -> bool:
    """Whether a file is a test, or the data, fixtures or snapshots of one."""
    return bool(_FOLDER.search(path) or _FILE.search(path))


def is_test_file(path: str) -> bool:
    """Whether a file is named as one that holds tests, and not their fixtures or data."""
    if path.endswith(("conftest.py", ".snap", ".ambr", ".golden")):
        return False
    is_source = path.endswith((".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".rs"))
    return bool(_FILE.search(path) or (is_source and _FOLDER.search(path)))


def may_hold_tests(entry: str) -> bool:
    """Whether an entry of `may_change` is about tests, and not only about settings."""
    is_folder = is_test_path(f"{entry}/")
    return "::" in entry or entry.endswith(".rs") or is_folder or is_test_path(entry)


def is_among(path: str, entries: Collection[str]) -> bool:
    """Whether `entries` name this file, or a folder above it."""
    return any(f"{path}/".startswith(f"{posixpath.normpath(entry)}/") for entry in entries)


def declared_names(path: str, may_change: Collection[str]) -> set[str]:
    """Return the tests in a file that may change, as `test_a` or `TestB::test_c`."""
    entries = (entry.partition("::") for entry in may_change)
    return {without_case(name) for file, _, name in entries if name and is_among(path, [file])}


def is_named(test: str, names: Collection[str]) -> bool:
    """Whether `names` hold this test, with or without its class, or the class as a whole."""
    return any(f"::{name}::" in f"::{test}::" for name in names)


def without_case(test: str) -> str:
    """Drop a test's parameters: `test_add` for `test_add[1-2]`."""
    return (test.partition("[")[0] or test) if test.endswith("]") else test


def split_id(test: str) -> tuple[str, str]:
    """Split a test id into its file, which is empty if the runner gives none, and the rest."""
    file = _STARTS_WITH_FILE.match(test)
    return (file[0], test[file.end() + 2 :]) if file else ("", test)


def short_name(test: str) -> str:
    """Return a test's name without the classes, modules or groups that it is in."""
    return re.split("::| [>›] ", test)[-1]


def is_declared(test: str, may_change: Collection[str]) -> bool:
    """Whether the plan covers a test, as a runner names it."""
    file, name = split_id(without_case(test))
    for entry in may_change:
        path, _, one = entry.partition("::")
        path, one = posixpath.normpath(path), without_case(one)
        # A runner's paths start where it was called, which may be below the repository's root.
        # Where it gives none, the rules on the diff protect the files that were not declared.
        in_file = may_hold_tests(entry)
        if file:
            in_file = is_among(file, [path]) or path.endswith(f"/{file}")
        if in_file and (not one or is_named(name, [one]) or short_name(name) == short_name(one)):
            return True
    return False
