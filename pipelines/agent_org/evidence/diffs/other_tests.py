"""Holding tests in languages other than Python to what they were.

Take the new tests and the imports out of the file: what is left has to be the old file, token
for token. Whatever this cannot make sense of therefore counts as a change.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from pipelines.agent_org.evidence.diffs.edits import Edit
from pipelines.agent_org.evidence.diffs.languages import LANGUAGES, RUBY, RUST, SHELL, Language
from pipelines.agent_org.evidence.diffs.moves import Moves
from pipelines.agent_org.evidence.findings import Finding
from pipelines.agent_org.evidence.paths import own_title

_WORD = r"[A-Za-z_$][\w$]*"
_RUST_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(?:pub )?mod \w+(?= *\{)|#\[(?:\w+::)?test\]")


def compare(edit: Edit, names: set[str], moves: Moves) -> Iterator[Finding]:
    """`names` are the tests that may change."""
    language = LANGUAGES[edit.suffix]
    declared = {own_title(name) for name in names}
    old, new = (
        _without(language, language.blank(text, strings=False), declared.__contains__)
        for text in (edit.old, edit.new)
    )
    if _skips(language, new) > _skips(language, old):
        yield edit.finding("skip_added", "newly skips a test or singles one out. Remove that mark.")
    if edit.before is None:
        return
    known = {name for name, _, _ in _blocks(language, old)}
    # A new function with a name that the old code uses would take the place of something.
    if language.body == "{":
        known.update(re.findall(_WORD, language.blank(old, strings=True)))
    kept = _without(language, new, lambda name: name not in known)
    was, now = _tokens(language, old), _tokens(language, kept)
    if (was != now and not _appends_checks(language, old, kept)) or _rebinds(
        language, old, new, moves
    ):
        yield edit.altered()


def inside_rust(edit: Edit, edits: Sequence[Edit], names: set[str]) -> Iterator[Finding]:
    """The tests that a Rust source file holds beside its code. They may move with that code."""
    old, new = _rust_tests(edit.old), _rust_tests(edit.new)
    if old and not new and any(_rust_tests(other.new) == old for other in edits):
        return
    after = new.encode() if new else None
    if old or new:
        yield from compare(Edit(edit.path, old.encode() if old else None, after), names, Moves(()))


def _rust_tests(text: str) -> str:
    code = RUST.blank(text, strings=True)
    parts, end = [], 0
    for match in _RUST_TESTS.finditer(code):
        if match.start() >= end:
            end = _closing(code, match.end(), "{")
            # Attributes above the mark belong to the test too, and can switch it off.
            above = re.search(
                r"(?:#\[.*\]\s*)*\Z", text[max(match.start() - 500, 0) : match.start()]
            )
            parts.append((above[0] if above else "") + text[match.start() : end])
    return "\n".join(parts)


def _blocks(language: Language, text: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each test, and of each group of tests."""
    code = language.blank(text, strings=True)
    for match in re.finditer(language.block, text, re.MULTILINE):
        start = match.start()
        if code[start] != text[start]:
            continue  # Inside a string.
        if language.body:
            yield match["name"], start, _closing(code, match.end(), language.body)
            continue
        indent = text[text.rfind("\n", 0, start) + 1 : start]
        if indent.strip() == "" and (end := re.compile(rf"\n{indent}end\b").search(code, start)):
            yield match["name"].strip(), start, end.end()


def _closing(code: str, start: int, bracket: str) -> int:
    """Where the first such bracket after `start` closes. If it never does, nothing is spanned."""
    depth = 0
    for match in re.compile(r"[()]" if bracket == "(" else r"[{}]").finditer(code, start):
        depth += 1 if match[0] == bracket else -1
        if depth <= 0:
            return match.end() if depth == 0 else start
    return start


def _without(language: Language, text: str, unwanted: Callable[[str], bool]) -> str:
    kept, position = [], 0
    for name, start, end in _blocks(language, text):
        if start >= position and unwanted(name):
            kept.append(text[position:start])
            position = end
    return "".join([*kept, text[position:]])


def _skips(language: Language, text: str) -> int:
    return len(re.findall(language.skip, language.blank(text, strings=True), re.MULTILINE))


def _tokens(language: Language, text: str) -> list[str]:
    """The code without its imports, and without what formatters disagree on."""
    text = re.sub(language.imports, "", text, flags=re.MULTILINE)
    if language in (SHELL, RUBY):  # Here the ends of lines and the kinds of quote have meaning.
        lines = (re.findall(rf"{language.string}|\S+", line) for line in text.split("\n"))
        return [" ".join(words) for words in lines if words]
    tokens = re.findall(rf"{language.string}|\w+|[^\s;]", text)
    return [
        f'"{token[1:-1]}"' if token[0] == "'" and len(token) > 1 else token
        for token, following in zip(tokens, [*tokens[1:], ""], strict=False)
        if not (token == "," and following in (")", "]", "}"))
    ]


def _appends_checks(language: Language, old: str, new: str) -> bool:
    """More lines at the end of a script that stops at its first failure can only ask for more."""
    stops = language is SHELL and re.search(r"^set -\w*e", old, re.MULTILINE)
    return bool(stops) and old.endswith("\n") and new.startswith(old)


def _rebinds(language: Language, old: str, new: str, moves: Moves) -> bool:
    """Whether a name that the old tests use now comes from somewhere else."""
    was, now = _origins(language, old), _origins(language, new)
    code = language.blank(re.sub(language.imports, "", old, flags=re.MULTILINE), strings=True)
    return any(
        was.get(name) != origin and not moves.followed(was.get(name, ""), origin)
        for name, origin in now.items()
        if re.search(rf"(?<![\w.]){re.escape(name)}\b", code)
    )


def _origins(language: Language, text: str) -> dict[str, str]:
    origins = {}
    for statement in re.findall(language.imports, text, re.MULTILINE):
        code = language.blank(statement, strings=True)
        source = re.findall(r"""['"](.*?)['"]""", statement) or re.findall(r"(\w+)(?:\.|::)", code)
        for name in re.findall(rf"(?<![\w$])({_WORD})(?![\w$.]|::)", code):
            origins[name] = "/".join(source)
    keywords = {"import", "from", "const", "let", "var", "require", "use", "static", "as", "type"}
    return {name: origin for name, origin in origins.items() if name not in keywords}
