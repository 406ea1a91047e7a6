"""A task's diffs and documents, cut into pieces that a page can show. Every piece stays text."""

import re
from dataclasses import dataclass

MOST_FILES = 50
MOST_LINES = 1500
_MOST_LINES_OF_A_FILE = 400
_LONGEST_LINE = 400
_MOST_CHARACTERS = 30_000
_LOOKS = {"+": "added", "-": "removed", "@": "hunk"}
# Git marks every line of content, so none can pass for the start of a file.
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_BLOCK = re.compile(
    r"^(?P<fence>`{3,})[^`\n]*\n(?P<code>(?s:.*?))(?:^(?P=fence)$|\Z)"
    r"|^- (?P<entry>.*)|(?P<line>.+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class FileDiff:
    """`lines` pairs a look with a text. `remark` is git's note on a new, moved or binary file."""

    name: str
    remark: str
    added: int
    removed: int
    lines: list[tuple[str, str]]
    lines_left_out: int


@dataclass(frozen=True)
class Diff:
    files: list[FileDiff]
    files_left_out: int


def diff_of(text: str) -> Diff:
    parts = _FILE.split(text)[1:]
    files, room = [], MOST_LINES
    for part in parts[:MOST_FILES]:
        files.append(file := _file(part, min(room, _MOST_LINES_OF_A_FILE)))
        room -= len(file.lines)
    return Diff(files, len(parts) - len(files))


def coloured(hunks: str) -> list[tuple[str, str]]:
    return [
        (_LOOKS.get(line[:1], ""), line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE))
        for line in hunks.split("\n")
        if line
    ]


def blocks_of(document: str) -> list[tuple[str, str]]:
    """Each `code` block, list `entry` and other `line` under the title. All else is text."""
    body = shortened(document.partition("\n")[2])
    return [(kind, m[kind]) for m in _BLOCK.finditer(body) if (kind := m.lastgroup)]


def shortened(text: str) -> str:
    """Cut out the middle of a long text, since a test run says most at its two ends."""
    if (excess := len(text) - _MOST_CHARACTERS) <= 0:
        return text
    half = _MOST_CHARACTERS // 2
    return f"{text[:half]}\n[{excess:,} characters are left out here.]\n{text[-half:]}"


def _file(part: str, room: int) -> FileDiff:
    header, start, hunks = part.partition("\n@@")
    paths, *facts = header.split("\n")
    lines = coloured(start + hunks)
    looks = [look for look, _text in lines]
    moved = [fact.removeprefix("rename to ") for fact in facts if fact.startswith("rename to ")]
    # Unless it was moved, the line is "a/NAME b/NAME", and NAME may hold anything.
    name = _unquoted(moved[0]) if moved else _unquoted(paths[len(paths) // 2 + 1 :])[2:]
    remarks = re.findall(
        r"^(new file|deleted file|new mode \d+|rename from .*|Binary)", header, re.MULTILINE
    )
    return FileDiff(
        name=name,
        remark=", ".join(remarks).replace("Binary", "binary"),
        added=looks.count("added"),
        removed=looks.count("removed"),
        lines=lines[:room],
        lines_left_out=max(len(lines) - room, 0),
    )


def _unquoted(name: str) -> str:
    """Decode a name that git has quoted, with its bytes escaped as in C."""
    if not name.startswith('"'):
        return name
    escaped = name[1:-1].encode().decode("unicode_escape", errors="replace")
    return escaped.encode("latin-1", errors="replace").decode(errors="replace")
