"""A model's tool actions, and how each is run once in a folder and reported briefly."""

import errno
import hashlib
import os
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model, model_validator

from pipelines.agent_org.agents.files import (
    Folder,
    TextFile,
    ToolError,
    list_folder,
    read_file,
    write_file,
)
from resources.frozen import Frozen
from resources.sandbox import Sandbox
from resources.text import clipped, storable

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
