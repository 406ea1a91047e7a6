"""Reads the statements, imports and names of a Python file."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

SKIP = re.compile(
    r"pytest\.(mark\.)?(skip|skipif|xfail|importorskip|exit)"
    r"|unittest\.(case\.)?(skip|skipIf|skipUnless|SkipTest|expectedFailure)|self\.skipTest"
)


def parse(source: bytes | None) -> ast.Module | None:
    """Parse a file and drop its docstrings, except doctests. None if it cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source or b"")
        ast.unparse(tree)  # Fails here, and not in a rule, if it is nested too deeply.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None
        elif isinstance(node, ast.Module | Definition):
            docstring = ast.get_docstring(node)
            if docstring is not None and ">>>" not in docstring:
                del node.body[0]
    return tree


def imports(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, with the dotted name that it refers to."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module or ''}.{alias.name}"


def dotted(node: ast.AST, imported: dict[str, str]) -> str:
    """Return a node's full name, such as `pytest.mark.skip`, however it was imported, or ""."""
    if isinstance(node, ast.Name):
        return imported.get(node.id, node.id)
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value, imported)):
        return f"{owner}.{node.attr}"
    return ""


def free_names(tree: ast.AST) -> set[str]:
    """Return the free names that code uses, including the fixtures that tests take."""
    names = set()
    functions = (node for node in ast.walk(tree) if isinstance(node, Function))
    local = {name for function in functions for name in _local_uses(function)}
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if node not in local:
                names.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() if _takes_fixtures(node):
                names.update(arg.arg for arg in (*node.args.args, *node.args.kwonlyargs))
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                names.add(name)
            case ast.Call(func=ast.Attribute(attr="usefixtures" | "getfixturevalue"), args=args):
                names.update(str(arg.value) for arg in args if isinstance(arg, ast.Constant))
    return names


def _local_uses(function: Function) -> list[ast.Name]:
    """Return the uses of a function's local variables."""
    names = [n for line in function.body for n in ast.walk(line) if isinstance(n, ast.Name)]
    own = {arg.arg for arg in function.args.args}
    own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return [name for name in names if name.id in own]


def _takes_fixtures(function: Function) -> bool:
    return function.name.startswith("test") or bool(function.decorator_list)


def skips(tree: ast.Module) -> Counter[str]:
    """Count the skips and expected failures in each test, and outside the tests."""
    imported = dict(imports(tree))

    def within(node: ast.AST, test: str) -> Iterator[str]:
        if isinstance(node, Definition):
            test = f"{test}::{node.name}".strip(":")
        if SKIP.fullmatch(dotted(node, imported)):
            yield test
        for child in ast.iter_child_nodes(node):
            yield from within(child, test)

    return Counter(within(tree, ""))


def on_import(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every node that can run when the file is imported."""
    yield node
    if not (isinstance(node, Function | ast.Lambda) or is_main_guard(node)):
        for child in ast.iter_child_nodes(node):
            if child not in getattr(node, "decorator_list", ()):
                yield from on_import(child)


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
