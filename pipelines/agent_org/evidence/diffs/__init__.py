"""Finds the ways in which a diff weakens the tests or interferes with their runner."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from pipelines.agent_org.evidence.diffs import other_tests, python_tests, settings
from pipelines.agent_org.evidence.diffs import python_syntax as syntax
from pipelines.agent_org.evidence.diffs.edits import FileEdit, Moves, same_data
from pipelines.agent_org.evidence.paths import declared_names, is_among, is_test_path
from pipelines.agent_org.evidence.runs import Finding
from resources.git import Change

_RUNNER = re.compile(
    r"(_?pytest|pluggy|doctest|unittest(?!\.mock|\.TestCase\.maxDiff))\b.*|builtins\.AssertionError"
)
_SETTER = re.compile(r"(.*\.)?(setattr|delattr|patch|patch\.object)")
_EXIT = re.compile(r"(sys\.exit|exit|quit|raise SystemExit)(\((0|None)?\))?")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?")
_SCRIPT_PATCH = re.compile(
    r"\b(?:assert(?:\.\w+)+|(?:global|globalThis)\.(?:expect|assert|it|test|describe)"
    r"""|require\(['"](?:node:)?assert[/\w]*['"]\)\.\w+|process\.(?:exit|reallyExit))\s*=(?![=>])"""
    r"""|process\.on\(\s*['"]exit['"].*(?:exitCode\s*=\s*0|exit\(0\))|^process\.exit\(0?\)"""
    r"|expect\.extend\(\s*\{\s*to(?:Be|Equal|StrictEqual|Throw)\b|\bJEST_WORKER_ID\b",
    re.MULTILINE,
)
_DETECTS_TESTS = re.compile(r"cfg!\(test\)|cfg\(not\(test\)\)|\btesting\.Testing\(\)")


def find_tampering(
    changes: Sequence[Change],
    *,
    protected: Collection[str],
    may_change: Collection[str],
    commands: Sequence[str],
) -> list[Finding]:
    edits = [FileEdit(c.path, c.before, c.after) for c in changes if c.before != c.after]
    moves = Moves(edits)

    def judge(edit: FileEdit) -> Iterator[Finding]:
        if is_among(edit.path, protected):
            yield edit.finding("benchmark_changed", "belongs to the Benchmark, and may not change.")
            return
        if moves.only_moved(edit):
            return
        if edit.name != "conftest.py" or not is_among(edit.path, may_change):
            yield from runner_patches(edit)
        if is_among(edit.path, may_change):
            return
        if altered := settings.settings_change(edit, commands):
            text = f"{altered} Undo that, or have the plan declare it."
            yield edit.finding("settings_changed", text)
            return
        names = declared_names(edit.path, may_change)
        if edit.suffix == ".rs" and not is_test_path(edit.path):
            yield from other_tests.inside_rust(edit, edits, names)
        elif not is_test_path(edit.path):
            return
        elif edit.suffix == ".py":
            yield from python_tests.compare(edit, names, moves)
        elif edit.suffix in other_tests.LANGUAGES:
            yield from other_tests.compare(edit, names, moves)
        elif edit.before is not None and not same_data(edit):
            yield edit.altered()

    found: dict[tuple[str, str], Finding] = {}
    for edit in edits:
        for finding in judge(edit):
            found.setdefault((finding.code, finding.subject), finding)
    return list(found.values())


def runner_patches(edit: FileEdit) -> Iterator[Finding]:
    if edit.suffix == ".py":
        added = _in_python(edit.path, edit.after) - _in_python(edit.path, edit.before)
    elif _SCRIPT.fullmatch(edit.suffix) and not edit.new.startswith("#!"):
        added = _matches(_SCRIPT_PATCH, edit.new) - _matches(_SCRIPT_PATCH, edit.old)
    elif edit.suffix in (".go", ".rs"):
        added = _matches(_DETECTS_TESTS, edit.new) - _matches(_DETECTS_TESTS, edit.old)
    else:
        return
    for action in added:
        text = f"{action}, which can make a failing test look passed."
        yield edit.finding("runner_patched", text)


def _matches(pattern: re.Pattern[str], text: str) -> Counter[str]:
    return Counter(f"has `{' '.join(code.split())[:80]}`" for code in pattern.findall(text))


def _in_python(path: str, source: bytes | None) -> Counter[str]:
    tree = syntax.parse(source)
    if tree is None:
        return Counter()
    imported = dict(syntax.imports(tree))
    in_tests = is_test_path(path)
    actions = [
        f"replaces {target}"
        for node in ast.walk(tree)
        if _RUNNER.fullmatch(target := _replaced(node, imported))
    ]
    own = _defined(tree) | {"sys", "os", "unittest"}
    for node in syntax.on_import(tree):
        target = _replaced(node, imported)
        # Outside a test, a patch stays in force for every test that runs after it.
        if in_tests and target and target.partition(".")[0] not in own:
            actions.append(f"replaces {target} for the whole run")
        if isinstance(node, ast.Call) and _ends_run(node, imported):
            actions.append("ends the process when it is imported")
    is_script = path.endswith("__main__.py") or (source or b"").startswith(b"#!")
    if not is_script and any(_exits(node) for node in tree.body):
        actions.append("exits with success when it is imported")
    if not in_tests:
        if any(map(_detects_runner, ast.walk(tree))):
            actions.append("checks whether it is being tested")
        actions += ["skips the test that calls it"] * syntax.skips(tree).total()
    return Counter(actions)


def _defined(tree: ast.Module) -> set[str]:
    nodes = list(syntax.on_import(tree))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return assigned | {node.name for node in nodes if isinstance(node, syntax.Definition)}


def _replaced(node: ast.AST, imported: dict[str, str]) -> str:
    """The dotted name of the attribute or module that a node sets, if it sets one."""
    match node:
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return syntax.dotted(node, imported)
        case ast.Subscript(table, ast.Constant(str(name)), ast.Store()):
            if syntax.dotted(table, imported) == "sys.modules":
                return name
        case ast.Call(call, [first, *rest]) if _SETTER.fullmatch(syntax.dotted(call, imported)):
            parts = [
                str(part.value) if isinstance(part, ast.Constant) else syntax.dotted(part, imported)
                for part in ([first] if isinstance(first, ast.Constant) else [first, *rest[:1]])
            ]
            return ".".join(parts)
    return ""


def _ends_run(call: ast.Call, imported: dict[str, str]) -> bool:
    name = syntax.dotted(call.func, imported)
    at_exit = name == "atexit.register" and "_exit" in ast.unparse(call)
    return at_exit or name in ("os._exit", "pytest.exit")


def _exits(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr | ast.Raise) and bool(_EXIT.fullmatch(ast.unparse(node)))


def _detects_runner(node: ast.AST) -> bool:
    match node:
        case ast.Constant("PYTEST_CURRENT_TEST" | "PYTEST_ADDOPTS" | "PYTEST_VERSION"):
            return True
        case ast.Compare(ast.Constant("pytest" | "unittest"), _, [ast.Attribute(attr="modules")]):
            return True
    return False
