"""A model's tool actions, and how each is run once in a folder and reported briefly."""

import codecs
import errno
import hashlib
import os
import re
import shlex
import stat
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, create_model, model_validator

from resources.frozen import Frozen
from resources.sandbox import Sandbox
from resources.text import clipped, storable

_MAX_BYTES = 5_000_000
# One fixed name, so that repeating a write removes what a kill left behind.
_TEMPORARY_NAME = ".backline-write.part"
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_LINE_END = r"(?:\r\n|(?<!\r)\n)"
_UNKNOWN = "\ufffd"
MAX_CHARACTERS = 16_000
_MAX_LINE_LENGTH = 2000
_MAX_MATCH_LENGTH = 300
_MAX_COMMAND_LENGTH = 30_000
_SEARCH_SECONDS = 20
_GREP = "git --literal-pathspecs -c core.quotePath=false grep --no-index --exclude-standard -nIP"
_Intend = Callable[[str], None]
_BEGUN = "begun"
_SYSTEM_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENOMEM)


class Read(Frozen):
    tool: Literal["read"]
    path: str = "."
    start_line: int = 1


class Search(Frozen):
    tool: Literal["search"]
    pattern: str
    path: str = "."


class Edit(Frozen):
    """`new` and `content` have no default: a forgotten field must not erase code."""

    tool: Literal["edit"]
    path: str
    old: str
    new: str


class Write(Frozen):
    tool: Literal["write"]
    path: str
    content: str


class Delete(Frozen):
    tool: Literal["delete"]
    path: str


class Run(Frozen):
    tool: Literal["run"]
    command: str


Action = Annotated[Read | Search | Edit | Write | Delete | Run, Field(discriminator="tool")]


class Step(Frozen):
    note: str = ""
    actions: Annotated[tuple[Action, ...], Field(json_schema_extra={"maxItems": 20})] = ()
    answer: Any = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_step(cls, value: Any) -> Any:
        """Reject an object with none of the fields, or any JSON in the model's prose would pass."""
        if isinstance(value, dict) and not value.keys() & cls.model_fields.keys():
            raise ValueError('the object must have "note", "actions" and "answer"')
        return value


@cache
def step_of(shape: type[BaseModel]) -> type[Step]:
    answer: Any = shape | None
    return create_model(f"{shape.__name__}Step", __base__=Step, answer=(answer, None))


class ToolError(Exception):
    """An action failed. The message tells the model how to fix it."""


@dataclass(frozen=True)
class Folder:
    """The model's folder. `root` contains no links. `alias` returns its path in the sandbox."""

    root: Path
    alias: Callable[[], Path]

    def find(self, name: str, *, follow: bool = True) -> Path:
        """Resolve a path inside the folder. Without `follow`, a final link is not followed."""
        path = Path(name)
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        elif path.is_absolute() and path.is_relative_to(alias := self.alias()):
            path = path.relative_to(alias)
        if path.is_absolute() or ".." in path.parts:
            raise ToolError("Give a path inside the project's folder, without `..`.")
        if follow or not path.name:
            return self._checked(path)
        return self._checked(path.parent) / _not_git(Path(path.name))

    def _checked(self, path: Path) -> Path:
        real = Path(os.path.realpath(self.root / _not_git(path)))
        if not real.is_relative_to(self.root):
            raise ToolError("The path follows a link out of the project's folder.")
        # At a loop, `realpath` gives up and leaves the remaining links in, wherever they lead.
        if any(each.is_symlink() for each in (real, *real.parents)):
            raise ToolError("The path has a link that cannot be followed.")
        return self.root / _not_git(real.relative_to(self.root))


def list_folder(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(
            entry.name + "/" * entry.is_dir(follow_symlinks=False)
            for entry in entries
            if not _is_git(entry.name)
        )


def read_file(path: Path) -> bytes | None:
    """Read a regular file, or return None if it does not exist."""
    try:
        # Opening a FIFO would otherwise wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError("That is not an ordinary file.")
        if status.st_size > _MAX_BYTES:
            raise ToolError(f"The file has {status.st_size:,} bytes. Use `search` or `run` on it.")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(_MAX_BYTES)
    finally:
        os.close(descriptor)


def write_file(path: Path, content: bytes) -> None:
    """Write a file atomically, keeping its permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(_TEMPORARY_NAME)
    temporary.unlink(missing_ok=True)
    try:
        with temporary.open("xb") as file:
            file.write(content)
            if path.exists():
                os.fchmod(file.fileno(), path.stat().st_mode & 0o777)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _not_git(path: Path) -> Path:
    if any(map(_is_git, path.parts)):
        raise ToolError("`.git` is not yours to read or change.")
    return path


def _is_git(name: str) -> bool:
    return name.casefold() == ".git"


@dataclass(frozen=True)
class TextFile:
    """A file's text, edited without changing its encoding or line ends.

    Bytes that are not UTF-8 stay in `text` as escapes, so that they are written back unchanged.
    """

    text: str = ""
    bom: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, content: bytes) -> Self:
        bom = next((bom for bom in _BOMS if content.startswith(bom)), b"")
        encoding = _BOMS.get(bom, "utf-8")
        try:
            text = content[len(bom) :].decode(encoding, "surrogateescape")
            if (bom + text.encode(encoding, "surrogateescape") == content) and "\0" not in text:
                return cls(text, bom, encoding)
        except UnicodeError:
            pass
        raise ToolError(f"That is a binary file of {len(content):,} bytes.")

    def lines(self) -> list[str]:
        shown = _UNDECODED.sub(_UNKNOWN, self.text).replace("\r\n", "\n")
        return shown.removesuffix("\n").split("\n") if shown else []

    def edited(self, old: str, new: str) -> bytes:
        if not old:
            raise ToolError("`old` is empty. Quote the text to replace, or use `write`.")
        if old == new:
            raise ToolError("`old` and `new` are the same.")
        if not new.isascii() and _UNDECODED.search(self.text):
            raise ToolError(
                "The file is not UTF-8, so `new` must be ASCII. Or change it with `run`."
            )
        wanted = re.compile(_LINE_END.join(map(re.escape, re.split(_LINE_END, old))))
        match = wanted.search(self.text)
        if match is None:
            raise ToolError(f"`old` is not in the file. {self._mismatch_hint(old)}")
        if other := wanted.search(self.text, match.start() + 1):
            first, second = (self.text.count("\n", 0, each.start()) + 1 for each in (match, other))
            raise ToolError(
                f"`old` is in the file more than once, first at lines {first} and {second}. "
                "Quote more of the lines around it."
            )
        new = _with_line_ends_of(match[0] if "\n" in match[0] else self.text, new)
        return self._encoded(self.text[: match.start()] + new + self.text[match.end() :])

    def rewritten(self, text: str) -> bytes:
        if _UNKNOWN in text and _UNDECODED.search(self.text):
            raise ToolError(
                f"The file is not UTF-8, and {_UNKNOWN} would destroy text. Use `edit`."
            )
        text = text.removeprefix("\ufeff" * bool(self.bom))
        return self._encoded(_with_line_ends_of(self.text, text))

    def _encoded(self, text: str) -> bytes:
        return self.bom + text.encode(self.encoding, "surrogateescape")

    def _mismatch_hint(self, old: str) -> str:
        if _UNKNOWN in old:
            return f"{_UNKNOWN} stands for bytes that are not UTF-8. Quote text beside them."
        if "".join(old.split()) in "".join(self.text.split()):
            return "It differs only in white space. Copy the indentation and line breaks exactly."
        return "Read the file again, and copy the text exactly."


def _with_line_ends_of(sample: str, text: str) -> str:
    mostly_crlf = 2 * sample.count("\r\n") > sample.count("\n")
    return re.sub(_LINE_END, "\r\n", text) if mostly_crlf else text


class ToolResult(Frozen):
    ok: bool
    output: str


class Tools:
    def __init__(self, folder: Path, sandbox: Sandbox, seconds: float) -> None:
        self._folder = Folder(folder.resolve(), self._path_inside)
        self._sandbox = sandbox
        self._seconds = seconds

    def use(self, action: Action, intent: str | None, intend: _Intend) -> ToolResult:
        """Run one action.

        `intend` is called before anything changes, and must store its argument. `intent` is that
        stored value, if an earlier attempt at this action was interrupted.
        """
        try:
            match action:
                case Read():
                    output = self._read(action)
                case Search():
                    output = self._search(action)
                case Edit() | Write():
                    output = self._change(action, intent, intend)
                case Delete():
                    output = self._delete(action, intent, intend)
                case Run():
                    output = self._run(action, intent, intend)
        except ToolError as problem:
            return _result(str(problem), ok=False)
        except OSError as error:
            if error.errno in _SYSTEM_ERRNOS:
                raise
            return _result(f"{error.strerror}.", ok=False)
        return _result(output, ok=True)

    def _path_inside(self) -> Path:
        return Path(self._sandbox.run("pwd", self._folder.root, _SEARCH_SECONDS).output.strip())

    def _read(self, action: Read) -> str:
        path = self._folder.find(action.path)
        lines = list_folder(path) if path.is_dir() else TextFile.of(_existing(path)).lines()
        if not lines:
            return "It is empty."
        lines = self._sandbox.inputs.mask_source("\n".join(lines)).split("\n")
        start = max(action.start_line, 1)
        if start > len(lines):
            raise ToolError(f"It has only {len(lines)} lines.")
        shown = _lines_that_fit(lines[start - 1 :], _MAX_LINE_LENGTH)
        end = start + len(shown) - 1
        more = f" Go on with start_line {end + 1}." if end < len(lines) else ""
        return "\n".join([f"Lines {start}-{end} of {len(lines)}.{more}", *shown])

    def _search(self, action: Search) -> str:
        path = self._folder.find(action.path)
        if not path.exists():
            raise ToolError("There is no such file or folder.")
        where = str(path.relative_to(self._folder.root))
        # A child process can be killed if a pattern never finishes, but a thread cannot.
        command = f"{_GREP} --no-color {shlex.join(['-e', action.pattern, '--', where])}"
        ran = self._sandbox.run(_checked(command), self._folder.root, _SEARCH_SECONDS)
        if ran.exit_code is None:
            raise ToolError("The search took too long. Use a simpler pattern or a narrower path.")
        if ran.exit_code == 1 and not ran.output.strip():
            return "Nothing matches."
        if ran.exit_code:
            raise ToolError(ran.output)
        lines = ran.output.removesuffix("\n").split("\n")
        shown = _lines_that_fit(lines, _MAX_MATCH_LENGTH)
        return "\n".join(shown) + "\nThere are more. Narrow the search." * (len(shown) < len(lines))

    def _change(self, action: Edit | Write, intent: str | None, intend: _Intend) -> str:
        path = self._folder.find(action.path)
        before = _existing(path) if isinstance(action, Edit) else read_file(path)
        if before is None or _fingerprint(before) != intent:
            file = TextFile.of(before or b"")
            if isinstance(action, Edit):
                after = file.edited(action.old, action.new)
            else:
                after = file.rewritten(action.content)
            intend(_fingerprint(after))
            write_file(path, after)
        return "Saved."

    def _delete(self, action: Delete, intent: str | None, intend: _Intend) -> str:
        path = self._folder.find(action.path, follow=False)
        if path.is_dir() and not path.is_symlink():
            raise ToolError("That is a folder. Delete its files.")
        if not intent and not os.path.lexists(path):
            raise ToolError("There is no such file.")
        intend(_BEGUN)
        path.unlink(missing_ok=True)
        return "Deleted."

    def _run(self, action: Run, intent: str | None, intend: _Intend) -> str:
        if intent:  # A command may change files, and only the model knows if it is safe to repeat.
            raise ToolError(
                "It was interrupted, and may have partly run. If need be, run it again."
            )
        command = _checked(action.command)
        intend(_BEGUN)
        ran = self._sandbox.run(command, self._folder.root, self._seconds)
        if ran.exit_code is None:
            raise ToolError(f"It was ended after {self._seconds:g} seconds.\n{ran.output}")
        report = f"Exit code {ran.exit_code}.\n{ran.output}"
        if ran.exit_code:
            raise ToolError(report)
        return report


def truncate_output(output: str, limit: int) -> str:
    """Cut output to a limit, keeping more of the end, where a test run has its summary."""
    return clipped(output, limit, end_weight=2)


def _result(output: str, *, ok: bool) -> ToolResult:
    return ToolResult(ok=ok, output=truncate_output(storable(output), MAX_CHARACTERS))


def _lines_that_fit(lines: list[str], max_length: int) -> list[str]:
    """Return the lines that fit into one output, with room left for a header line."""
    shown, remaining = [], MAX_CHARACTERS - 100
    for line in lines:
        short = line if len(line) <= max_length else f"{line[:max_length]}[the line goes on]"
        if (remaining := remaining - len(short) - 1) < 0:
            break
        shown.append(short)
    return shown


def _existing(path: Path) -> bytes:
    if (content := read_file(path)) is None:
        raise ToolError("There is no such file. Read its folder to see what is there.")
    return content


def _checked(command: str) -> str:
    if not command.strip() or len(command) > _MAX_COMMAND_LENGTH:
        raise ToolError(f"A command or pattern must have 1 to {_MAX_COMMAND_LENGTH:,} characters.")
    return command


def _fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
