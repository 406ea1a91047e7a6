"""Every reason code in the source, found as what is passed to a parameter named `reason`.

`python -m tests.support.reason_codes` prints those that have no advice.
"""

import ast
import re
from collections import defaultdict

from pipelines.core.web import advice
from tests.support.catalogues import ROOT, source_files

_NOT_FAILURES = {"LeftOut", "SetAside"}
# No item has these. Each describes something else.
NOT_OF_AN_ITEM = {
    *("backline",),  # Not a code, but the first argument of a constructor.
    *("reused", "not_configured", "answered"),  # A step or a call that needs nothing.
    *("credit", "tag", "notice"),  # A line of a lyric file.
    *("corrected", "redo_failed"),  # A line of a song, which has a mark for each.
    *("file_refused", "setup_error"),  # A file in the inbox.
    *("scan_failed", "purge_partial_failed"),  # The retention of logs.
    *("partial",),  # Not a code, but a state whose constant has the name of the last one's.
    *("keeps_stopping", "settings_wrong", "backup_failed"),  # Backline itself.
}
_CODE = re.compile(r"[a-z][a-z0-9_]+")


def reason_codes():
    """Return the files that give each code."""
    paths = [*source_files(".py"), *(ROOT / "sensors").glob("*.py")]
    trees = {path: ast.parse(path.read_bytes()) for path in paths if "migrations" not in path.parts}
    places = _places_of_reason(trees.values())
    values = {path: _assignments(ast.walk(tree)) for path, tree in trees.items()}
    constants = defaultdict(list)
    for assigned in values.values():
        for name in filter(str.isupper, assigned):
            constants[name] += assigned[name]
    found = defaultdict(set)
    for path, tree in trees.items():
        given = list(values[path].get("reason", ()))
        own = _places_of_reason([tree])
        private = {name: own[name] for name in own if re.match("_[a-z]", name)}
        for node in ast.walk(tree):
            given += _reason_arguments(node, places | private)
        for value in given:
            for code in _codes(value, {**constants, **values[path]}):
                found[code].add(path.relative_to(ROOT).as_posix())
    return {code: files for code, files in found.items() if code not in NOT_OF_AN_ITEM}


def _name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _places_of_reason(trees):
    """Return, for each function and class, the positions at which it may take `reason`."""
    places, bases = defaultdict(set), {}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef):
            names = _parameters(node)
        elif isinstance(node, ast.ClassDef):
            names = [_name(each.target) for each in node.body if isinstance(each, ast.AnnAssign)]
            init = [each for each in node.body if getattr(each, "name", "") == "__init__"]
            names = _parameters(init[0]) if init else names
            bases[node.name] = [] if init else [_name(base) for base in node.bases]
        else:
            continue
        places[node.name] |= {at for at, name in enumerate(names) if name == "reason"}

    def inherited(name):
        return places[name].union(*(inherited(b) for b in bases.get(name, ()) if b != name))

    return {name: inherited(name) for name in list(places)}


def _parameters(function):
    return [each.arg for each in function.args.args if each.arg not in ("self", "cls")]


def _reason_arguments(node, places):
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return [value for key, value in pairs if getattr(key, "value", None) == "reason"]
    if not isinstance(node, ast.Call) or _name(node.func) in _NOT_FAILURES:
        return []
    by_place = [node.args[at] for at in places.get(_name(node.func), ()) if at < len(node.args)]
    return by_place + [each.value for each in node.keywords if each.arg == "reason"]


def _assignments(nodes):
    found = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                pairs = [(target, node.value)]
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    pairs = zip(target.elts, node.value.elts, strict=False)
                for name, value in pairs:
                    if isinstance(name, ast.Name):
                        found[name.id].append(value)
    return found


def _codes(node, values):
    match node:
        case ast.Constant(value=str(text)) if _CODE.fullmatch(text):
            return [text]
        case ast.IfExp():
            return _codes(node.body, values) + _codes(node.orelse, values)
        case ast.BoolOp():
            return [code for each in node.values for code in _codes(each, values)]
        case ast.Name() | ast.Attribute() if _name(node).isupper():
            rest = {name: each for name, each in values.items() if name != _name(node)}
            return [code for each in values.get(_name(node), ()) for code in _codes(each, rest)]
    return []


def advised_codes():
    folders = [path.parent for path in source_files(".toml") if path.name == "advice.toml"]
    return {code for folder in folders for code in advice.load(folder)}


if __name__ == "__main__":
    advised = advised_codes()
    for code, files in sorted(reason_codes().items(), key=lambda each: sorted(each[1])):
        if code not in advised:
            print(code, *sorted(files))
