"""Checks that existing tests in languages other than Python are unchanged.

Without its new tests and its imports, the file must equal the old file token for token. Anything
that cannot be parsed therefore counts as a change.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pipelines.agent_org.evidence.diffs.edits import FileEdit, Moves
from pipelines.agent_org.evidence.paths import short_name
from pipelines.agent_org.evidence.runs import Finding

_QUOTED = r'"(?:\\.|[^"\\\n])*"' + r"|'(?:\\.|[^'\\\n])*'"
_SLASHES = r"//(?!go:build| ?\+build)[^\n]*|/\*[\s\S]*?\*/"
_HASH = r"(?<![^\s;])#(?!!)[^\n]*"
_TITLE = r"""(?P<quote>['"`])(?P<name>(?:\\.|(?!(?P=quote))[^\\\n])*)(?P=quote)"""

_WORD = r"[A-Za-z_$][\w$]*"
_RUST_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(?:pub )?mod \w+(?= *\{)|#\[(?:\w+::)?test\]")


@dataclass(frozen=True)
class LanguagePatterns:
    """The patterns that find a language's tests, imports, skips, strings and comments."""

    comment: str
    string: str
    block: str
    """The start of a test or helper, with its `name`. It ends where its `body` bracket closes."""
    body: str
    """`(` or `{`, or empty where a block runs to the `end` that is indented as its start is."""
    imports: str
    skip: str
    """Marks that keep a test from running, or keep all the others from running."""

    def blank(self, text: str, *, strings: bool) -> str:
        """Replace comments, and strings if asked, with the same number of spaces."""

        def spaces(match: re.Match[str]) -> str:
            return re.sub(r".", " ", match[0]) if strings or match["comment"] else match[0]

        return re.sub(f"(?P<comment>{self.comment})|{self.string}", spaces, text)


SCRIPT = LanguagePatterns(
    comment=_SLASHES,
    string=_QUOTED
    + r"|`(?:\\.|[^`\\])*`|(?<=[(,=] )/(?:\\.|[^/\\\n])+/|(?<=\()/(?:\\.|[^/\\\n])+/",
    block=r"(?<![\w.])(?:await )?(?:it|test|describe|suite|context)(?:\.\w+)*"
    r"(?:\(\s*\[[^;]{0,4000}?\]\s*\))?(?=\(\s*" + _TITLE + ")",
    body="(",
    imports=r"""^import\b[^'";]{0,2000}['"].*|^(?:const|let|var) [^=;]{1,2000}= require\(.*""",
    skip=r"\b(?:it|test|describe|suite|context|t|this)(?:\.\w+)*\.(?:skip|only|todo|failing|fails"
    r"|skipIf|runIf)\b|(?<![\w.])(?:xit|xtest|xdescribe|fit|fdescribe)\(\s+,"
    r"|\(\s+,\s*\{[^{}]*\b(?:skip|only|todo)\s*:",
)
GO = LanguagePatterns(
    comment=_SLASHES,
    string=_QUOTED + r"|`[^`]*`",
    block=r"^func (?!TestMain\b|init\b)(?P<name>\w+)\(.*(?=\{)",
    body="{",
    imports=r"^import (?:\([^)]*\)|.*)",
    skip=r"\b[tb]\.Skip(?:f|Now)?\(|^func TestMain\(",
)
RUST = LanguagePatterns(
    comment=_SLASHES,
    string=r'r#"[\s\S]*?"#|"(?:\\[\s\S]|[^"\\])*"' + r"|'(?:\\.|[^'\\\n])'",
    block=r"(?:#\[[^\n]*\]\s*){0,9}(?:pub )?(?:async )?fn (?P<name>\w+)",
    body="{",
    imports=r"^[ \t]*use [^;]*;",
    skip=r"#\[(?:ignore\b|cfg_attr\(.*\bignore\b)",
)
JAVA = LanguagePatterns(
    comment=_SLASHES,
    string=r'"""[\s\S]*?"""|' + _QUOTED,
    block=r"(?:@(?!Before|After)\w+(?:\(.*\))?\s+){1,9}(?:public )?(?:void|fun) (?P<name>\w+)",
    body="{",
    imports=r"^import .*",
    skip=r"@(?:Disabled\w*|Ignore|Enabled\w+)\b|\bassume(?:True|False|That)\(",
)
RUBY = LanguagePatterns(
    comment=_HASH,
    string=_QUOTED,
    block=r"""(?<!\S)(?:def (?=test_)|(?:it|test|describe|context|specify)[ (]['"])"""
    r"""(?P<name>[^'"\n]+)""",
    body="",
    imports=r"^require(?:_relative)? .*",
    skip=r"^[ \t]*(?:skip|pending|xit|xdescribe|xcontext|fit|fdescribe|fcontext)\b(?! *=)"
    r"|, *(?::(?:skip|focus)\b|(?:skip|focus):)",
)
SHELL = LanguagePatterns(
    comment=_HASH,
    string=_QUOTED,
    block=r"""^(?:@test ['"]|(?:function )?(?=test\w+ *\(\)))(?P<name>[^'"(\n]+)""",
    body="{",
    imports=r"(?!)",
    skip=r"^[ \t]*skip\b(?!=)",
)

LANGUAGES = {
    **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"], SCRIPT),
    **dict.fromkeys([".java", ".kt"], JAVA),
    **dict.fromkeys([".sh", ".bash", ".bats"], SHELL),
    ".go": GO,
    ".rs": RUST,
    ".rb": RUBY,
}


def compare(edit: FileEdit, names: set[str], moves: Moves) -> Iterator[Finding]:
    """Yield the findings for one test file. `names` are the tests that may change."""
    language = LANGUAGES[edit.suffix]
    declared = {short_name(name) for name in names}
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
    is_changed = was != now and not _appends_checks(language, old, kept)
    if is_changed or _rebinds(language, old, new, moves):
        yield edit.altered()


def inside_rust(edit: FileEdit, edits: Sequence[FileEdit], names: set[str]) -> Iterator[Finding]:
    """Check the tests inside a Rust source file. They may move with its code."""
    old, new = _rust_tests(edit.old), _rust_tests(edit.new)
    if old and not new and any(_rust_tests(other.new) == old for other in edits):
        return
    if old or new:
        tests = FileEdit(edit.path, old.encode() or None, new.encode() or None)
        yield from compare(tests, names, Moves(()))


def _rust_tests(text: str) -> str:
    code = RUST.blank(text, strings=True)
    parts, end = [], 0
    for match in _RUST_TESTS.finditer(code):
        if match.start() >= end:
            end = _closing(code, match.end(), "{")
            # Attributes above the mark belong to the test too, and can switch it off.
            preceding = text[max(match.start() - 500, 0) : match.start()]
            above = re.search(r"(?:#\[.*\]\s*)*\Z", preceding)
            parts.append((above[0] if above else "") + text[match.start() : end])
    return "\n".join(parts)


def _blocks(language: LanguagePatterns, text: str) -> Iterator[tuple[str, int, int]]:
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
    """Return where the first such bracket after `start` closes, or `start` if it never does."""
    depth = 0
    for match in re.compile(r"[()]" if bracket == "(" else r"[{}]").finditer(code, start):
        depth += 1 if match[0] == bracket else -1
        if depth <= 0:
            return match.end() if depth == 0 else start
    return start


def _without(language: LanguagePatterns, text: str, unwanted: Callable[[str], bool]) -> str:
    kept, position = [], 0
    for name, start, end in _blocks(language, text):
        if start >= position and unwanted(name):
            kept.append(text[position:start])
            position = end
    return "".join([*kept, text[position:]])


def _skips(language: LanguagePatterns, text: str) -> int:
    return len(re.findall(language.skip, language.blank(text, strings=True), re.MULTILINE))


def _tokens(language: LanguagePatterns, text: str) -> list[str]:
    """Split code into tokens, leaving out imports and what formatters disagree on."""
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


def _appends_checks(language: LanguagePatterns, old: str, new: str) -> bool:
    """True if lines were only added to the end of a script that stops at its first failure."""
    stops = language is SHELL and re.search(r"^set -\w*e", old, re.MULTILINE)
    return bool(stops) and old.endswith("\n") and new.startswith(old)


def _rebinds(language: LanguagePatterns, old: str, new: str, moves: Moves) -> bool:
    """Whether a name that the old tests use now comes from somewhere else."""
    was, now = _origins(language, old), _origins(language, new)
    code = language.blank(re.sub(language.imports, "", old, flags=re.MULTILINE), strings=True)
    return any(
        was.get(name) != origin and not moves.followed(was.get(name, ""), origin)
        for name, origin in now.items()
        if re.search(rf"(?<![\w.]){re.escape(name)}\b", code)
    )


def _origins(language: LanguagePatterns, text: str) -> dict[str, str]:
    origins = {}
    for statement in re.findall(language.imports, text, re.MULTILINE):
        code = language.blank(statement, strings=True)
        source = re.findall(r"""['"](.*?)['"]""", statement) or re.findall(r"(\w+)(?:\.|::)", code)
        for name in re.findall(rf"(?<![\w$])({_WORD})(?![\w$.]|::)", code):
            origins[name] = "/".join(source)
    keywords = {"import", "from", "const", "let", "var", "require", "use", "static", "as", "type"}
    return {name: origin for name, origin in origins.items() if name not in keywords}
