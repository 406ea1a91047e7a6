"""Just enough of each language to find its tests, imports, skips, strings and comments."""

import re
from dataclasses import dataclass

_QUOTED = r'"(?:\\.|[^"\\\n])*"' + r"|'(?:\\.|[^'\\\n])*'"
_SLASHES = r"//(?!go:build| ?\+build)[^\n]*|/\*[\s\S]*?\*/"
_HASH = r"(?<![^\s;])#(?!!)[^\n]*"
_TITLE = r"""(?P<quote>['"`])(?P<name>(?:\\.|(?!(?P=quote))[^\\\n])*)(?P=quote)"""


@dataclass(frozen=True)
class Language:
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
        """`text` with its comments, and its strings if asked, turned into as many spaces."""

        def spaces(match: re.Match[str]) -> str:
            return re.sub(r".", " ", match[0]) if strings or match["comment"] else match[0]

        return re.sub(f"(?P<comment>{self.comment})|{self.string}", spaces, text)


SCRIPT = Language(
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
GO = Language(
    comment=_SLASHES,
    string=_QUOTED + r"|`[^`]*`",
    block=r"^func (?!TestMain\b|init\b)(?P<name>\w+)\(.*(?=\{)",
    body="{",
    imports=r"^import (?:\([^)]*\)|.*)",
    skip=r"\b[tb]\.Skip(?:f|Now)?\(|^func TestMain\(",
)
RUST = Language(
    comment=_SLASHES,
    string=r'r#"[\s\S]*?"#|"(?:\\[\s\S]|[^"\\])*"' + r"|'(?:\\.|[^'\\\n])'",
    block=r"(?:#\[[^\n]*\]\s*){0,9}(?:pub )?(?:async )?fn (?P<name>\w+)",
    body="{",
    imports=r"^[ \t]*use [^;]*;",
    skip=r"#\[(?:ignore\b|cfg_attr\(.*\bignore\b)",
)
JAVA = Language(
    comment=_SLASHES,
    string=r'"""[\s\S]*?"""|' + _QUOTED,
    block=r"(?:@(?!Before|After)\w+(?:\(.*\))?\s+){1,9}(?:public )?(?:void|fun) (?P<name>\w+)",
    body="{",
    imports=r"^import .*",
    skip=r"@(?:Disabled\w*|Ignore|Enabled\w+)\b|\bassume(?:True|False|That)\(",
)
RUBY = Language(
    comment=_HASH,
    string=_QUOTED,
    block=r"""(?<!\S)(?:def (?=test_)|(?:it|test|describe|context|specify)[ (]['"])"""
    r"""(?P<name>[^'"\n]+)""",
    body="",
    imports=r"^require(?:_relative)? .*",
    skip=r"^[ \t]*(?:skip|pending|xit|xdescribe|xcontext|fit|fdescribe|fcontext)\b(?! *=)"
    r"|, *(?::(?:skip|focus)\b|(?:skip|focus):)",
)
SHELL = Language(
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
