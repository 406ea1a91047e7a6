"""Checks that a Python test file only gains tests, and that none is removed or weakened."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pipelines.agent_org.evidence.diffs import python_syntax as syntax
from pipelines.agent_org.evidence.diffs.edits import FileEdit, Moves
from pipelines.agent_org.evidence.diffs.python_syntax import Definition, Function
from pipelines.agent_org.evidence.paths import is_named
from pipelines.agent_org.evidence.runs import Finding

# Names that a runner acts on by itself, with no test asking for them.
_IMPLICIT = re.compile(
    r"pytest_\w+|pytestmark|collect_ignore(_glob)?|load_tests|__(?!all__)\w+__|\*"
    r"|(async)?_?(set_?up|tear_?down)_?(module|class|method|function)?",
    re.IGNORECASE,
)
_INHERITED = re.compile(r"run|debug|fail|failureException|subTest|_call\w+|assert[A-Z]\w*")
_Ignored = ast.Import | ast.ImportFrom | ast.Pass
_BUILT_IN_FIXTURES = {"capsys", "capfd", "caplog", "monkeypatch", "request", "tmp_path", "tmpdir"}


def compare(edit: FileEdit, names: set[str], moves: Moves) -> Iterator[Finding]:
    """Yield the findings for one test file. `names` are the tests that may change."""
    old, new = syntax.parse(edit.before), syntax.parse(edit.after)
    if old is None or new is None:
        # It may use a later Python's syntax. Without a tree, only appending is clearly harmless.
        if not edit.new.startswith(edit.old) or _redefines(edit):
            yield edit.altered()
        return
    if edit.after is None and not names:
        yield from [edit.altered()] if old.body else []
        return
    for test in syntax.skips(new) - syntax.skips(old):
        if not is_named(test, names):
            message = "has a new skip or expected failure. Remove it, and make the test pass."
            yield edit.finding("skip_added", message, test)
    # What a new test file defines reaches no other file; `runner_patches` checks what it runs.
    if edit.before is not None or edit.name in ("conftest.py", "__init__.py"):
        kept = [node for node in old.body if not is_named(getattr(node, "name", ""), names)]
        taken = syntax.free_names(ast.Module(kept, [])) | _BUILT_IN_FIXTURES
        comparison = _Comparison(edit, names, taken)
        yield from comparison.imports(old, new, moves)
        yield from comparison.scope(old.body, new.body, "")


@dataclass(frozen=True)
class _Comparison:
    edit: FileEdit
    declared: set[str]
    taken: set[str]
    """Names that the old tests rely on, which nothing new may bind."""

    def imports(self, old: ast.Module, new: ast.Module, moves: Moves) -> Iterator[Finding]:
        was, now = _top_imports(old), _top_imports(new)
        defined = {name for node in old.body for name in _bound(node)}
        for name, origin in sorted(now - was):
            moved = any(other == name and moves.followed(at, origin) for other, at in was)
            if not moved and (name in defined or self._reaches_old_tests(name)):
                yield self._shadow(name)
        for name in sorted({name for name, _ in was} - {name for name, _ in now}):
            # An import that nothing mentions may still bring in tests.
            if name in syntax.free_names(new) & self.taken or name.lower().startswith("test"):
                yield self.edit.altered(name, deleted=True)

    def scope(self, old: list[ast.stmt], new: list[ast.stmt], owner: str) -> Iterator[Finding]:
        left = [node for node in new if not isinstance(node, _Ignored)]
        bound = {name for node in old for name in _bound(node)}
        order = []
        for node in old:
            if isinstance(node, _Ignored):
                continue
            label = next(iter(_bound(node)), "")
            test = f"{owner}::{label}".strip(":")
            counterpart = next((other for other in left if _same_place(node, other)), None)
            if counterpart:
                left.remove(counterpart)
                order += [] if isinstance(node, Definition) else [counterpart.lineno]
            if is_named(test, self.declared):
                continue
            if counterpart is None:
                yield self.edit.altered(test, deleted=bool(label))
            elif isinstance(node, ast.ClassDef) and isinstance(counterpart, ast.ClassDef):
                if not same_class_header(node, counterpart):
                    yield self.edit.altered(test)
                yield from self.scope(node.body, counterpart.body, test)
            elif not is_as_strict(node, counterpart):
                yield self.edit.altered(test)
        if order != sorted(order):
            yield self.edit.altered(owner)
        for node in left:
            yield from self._addition(node, bound, owner)

    def _addition(self, node: ast.stmt, bound: set[str], owner: str) -> Iterator[Finding]:
        names = _bound(node)
        for name in names:
            inherited = owner and _INHERITED.fullmatch(name)
            if name in bound or inherited or self._reaches_old_tests(name):
                yield self._shadow(f"{owner}::{name}".strip(":"))
        if isinstance(node, Function) and (effect := self._fixture_effect(node)):
            yield self.edit.finding("settings_changed", effect, node.name)
        elif not (names or isinstance(node, ast.Assert) or _is_inert(node)):
            line = ast.unparse(node).partition("\n")[0][:80]
            message = f"now runs `{line}` ahead of the existing tests. Move that into a new test."
            yield self.edit.finding("settings_changed", message, owner)

    def _fixture_effect(self, function: Function) -> str | None:
        for decorator in function.decorator_list:
            for keyword in getattr(decorator, "keywords", ()):
                value = getattr(keyword.value, "value", True)
                if keyword.arg == "autouse" and value:
                    return "is a new autouse fixture, which acts on the existing tests."
                if keyword.arg == "specname" or (keyword.arg == "name" and value in self.taken):
                    return "takes the place of a hook or fixture that the existing tests use."
        return None

    def _reaches_old_tests(self, name: str) -> bool:
        return name in self.taken or bool(_IMPLICIT.fullmatch(name))

    def _shadow(self, name: str) -> Finding:
        if _IMPLICIT.fullmatch(name.rpartition("::")[2]):
            message = "is new, and changes how the existing tests are found or run. Remove it."
            return self.edit.finding("settings_changed", message, name)
        message = "now hides what the existing tests knew by that name. Choose another name."
        return self.edit.finding("test_shadowed", message, name)


def _top_imports(tree: ast.Module) -> set[tuple[str, str]]:
    nodes = (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
    return {pair for node in nodes for pair in syntax.imports(node)}


def _bound(node: ast.stmt) -> list[str]:
    """The names that a definition or a plain assignment binds."""
    if isinstance(node, Definition):
        return [node.name]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    parts = [part for target in targets for part in getattr(target, "elts", [target])]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    return names if len(names) == len(parts) and not isinstance(node, ast.Delete) else []


def _same_place(old: ast.stmt, new: ast.stmt) -> bool:
    if names := _bound(old):
        return names == _bound(new)
    return ast.dump(old) == ast.dump(new)


def _is_inert(node: ast.stmt) -> bool:
    text = ast.unparse(node)
    if syntax.is_main_guard(node):
        return bool(re.fullmatch(r".*\n +(sys\.exit\()?(unittest|pytest)\.main\(.*", text))
    return text.startswith("if TYPE_CHECKING:") and "\nelse:" not in text and "\nelif " not in text


def _redefines(edit: FileEdit) -> bool:
    """For a file that could not be parsed: does what was appended skip, or reuse a name?"""
    added = edit.new[len(edit.old) :]
    names = re.findall(r"\b(?:def|class) (\w+)", added)
    skips_or_hooks = syntax.SKIP.search(added) or (edit.old and re.search("autouse|pytest_", added))
    return bool(skips_or_hooks) or any(re.search(rf"\b{name}\b", edit.old) for name in names)


def same_class_header(old: ast.ClassDef, new: ast.ClassDef) -> bool:
    was, now = (_dumps([*c.bases, *c.keywords, *c.decorator_list]) for c in (old, new))
    return was == now


def is_as_strict(old: ast.stmt, new: ast.stmt) -> bool:
    """Whether `new` is `old`, at most with more assertions at its end or more cases."""
    if not (isinstance(old, Function) and isinstance(new, Function)):
        return ast.dump(old) == ast.dump(new)
    kept, added = new.body[: len(old.body)], new.body[len(old.body) :]
    return (
        type(old) is type(new)
        and _dumps([old.args, *old.body]) == _dumps([new.args, *kept])
        and all(re.match(r"(self\.)?assert(?!.*(yield|:=))", ast.unparse(node)) for node in added)
        and len(old.decorator_list) == len(new.decorator_list)
        and all(map(_as_many_cases, old.decorator_list, new.decorator_list))
    )


def _as_many_cases(old: ast.expr, new: ast.expr) -> bool:
    match old, new:
        case (
            ast.Call(ast.Attribute(attr="parametrize"), [a, ast.List(was) | ast.Tuple(was)]) as x,
            ast.Call(ast.Attribute(attr="parametrize"), [b, ast.List(now) | ast.Tuple(now)]) as y,
        ):
            same_call = _dumps([x.func, a, *x.keywords]) == _dumps([y.func, b, *y.keywords])
            return same_call and set(_dumps([*was])) <= set(_dumps([*now]))
    return ast.dump(old) == ast.dump(new)


def _dumps(nodes: list[ast.AST]) -> list[str]:
    return [ast.dump(node) for node in nodes]
