"""Whether a Python definition still asks for all that it did."""

import ast
import re

from pipelines.agent_org.evidence.diffs.python_syntax import Function


def same_heading(old: ast.ClassDef, new: ast.ClassDef) -> bool:
    was, now = (_dumps([*c.bases, *c.keywords, *c.decorator_list]) for c in (old, new))
    return was == now


def asks_as_much(old: ast.stmt, new: ast.stmt) -> bool:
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
