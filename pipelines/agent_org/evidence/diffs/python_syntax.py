"""What a Python file says, apart from its layout: statements, imports and names."""

import ast
import warnings
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef


def parse(source: bytes | None) -> ast.Module | None:
    """The file without its docstrings, doctests aside. None if this Python cannot read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source or b"")
        ast.dump(tree)  # Fails here, and not in a rule, if it is nested too deeply.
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
    """Each name that an import binds, with the dotted name of what it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module or ''}.{alias.name}"


def dotted(node: ast.AST, imported: dict[str, str]) -> str:
    """`pytest.mark.skip`, however it was imported. Empty unless it starts from a name."""
    if isinstance(node, ast.Name):
        return imported.get(node.id, node.id)
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value, imported)):
        return f"{owner}.{node.attr}"
    return ""


def mentioned(tree: ast.AST) -> set[str]:
    """The names that code takes from around it. A test's arguments name fixtures."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) | ast.arg(arg=name):
                names.add(name)
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                names.add(name)
            case ast.Call(func=ast.Attribute(attr="usefixtures" | "getfixturevalue"), args=args):
                names.update(str(arg.value) for arg in args if isinstance(arg, ast.Constant))
    return names


def on_import(node: ast.AST) -> Iterator[ast.AST]:
    """Every node that can run when the file is imported."""
    yield node
    if not (isinstance(node, Function | ast.Lambda) or is_main_guard(node)):
        for child in ast.iter_child_nodes(node):
            yield from on_import(child)


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
