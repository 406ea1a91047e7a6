"""Doing what a model asks for in a folder, once, and telling it briefly what came of it."""

import errno
import hashlib
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from pipelines.agent_org.agents.folder import Folder, ToolError, content_of, names_in, replace
from pipelines.agent_org.agents.steps import Action, Delete, Edit, Read, Run, Search, Write
from pipelines.agent_org.agents.text_file import TextFile
from resources.frozen import Frozen
from resources.sandbox import Sandbox
from resources.text import clipped, storable

MOST_CHARACTERS = 16_000
_LONGEST_LINE = 2000
_LONGEST_MATCH = 300
_LONGEST_COMMAND = 30_000
_SEARCH_SECONDS = 20
_GREP = "git --literal-pathspecs -c core.quotePath=false grep --no-index --exclude-standard -nIP"
_BEGUN = "begun"
_NOT_THE_MODELS_FAULT = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENOMEM)


class Result(Frozen):
    ok: bool
    output: str


class Tools:
    def __init__(self, folder: Path, sandbox: Sandbox, seconds: float) -> None:
        self._folder = Folder(folder.resolve(), self._path_inside)
        self._sandbox = sandbox
        self._seconds = seconds

    def use(self, action: Action, intent: str | None, intend: Callable[[str], None]) -> Result:
        """`intend` must store its word, and is called before anything changes.

        `intent` is that word if an earlier try at this action was cut short.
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
            if error.errno in _NOT_THE_MODELS_FAULT:
                raise
            return _result(f"{error.strerror}.", ok=False)
        return _result(output, ok=True)

    def _path_inside(self) -> Path:
        return Path(self._sandbox.run("pwd", self._folder.root, _SEARCH_SECONDS).output.strip())

    def _read(self, action: Read) -> str:
        path = self._folder.find(action.path)
        lines = names_in(path) if path.is_dir() else TextFile.of(_existing(path)).lines()
        if not lines:
            return "It is empty."
        start = max(action.start_line, 1)
        if start > len(lines):
            raise ToolError(f"It has only {len(lines)} lines.")
        shown = _first(lines[start - 1 :], _LONGEST_LINE)
        end = start + len(shown) - 1
        more = f" Go on with start_line {end + 1}." if end < len(lines) else ""
        return "\n".join([f"Lines {start}-{end} of {len(lines)}.{more}", *shown])

    def _search(self, action: Search) -> str:
        path = self._folder.find(action.path)
        if not path.exists():
            raise ToolError("There is no such file or folder.")
        where = str(path.relative_to(self._folder.root))
        # A child can be ended when a pattern takes for ever, which a thread cannot.
        command = f"{_GREP} --no-color {shlex.join(['-e', action.pattern, '--', where])}"
        ran = self._sandbox.run(_checked(command), self._folder.root, _SEARCH_SECONDS)
        if ran.exit_code is None:
            raise ToolError("The search took too long. Use a simpler pattern or a narrower path.")
        if ran.exit_code == 1 and not ran.output.strip():
            return "Nothing matches."
        if ran.exit_code:
            raise ToolError(ran.output)
        lines = ran.output.removesuffix("\n").split("\n")
        shown = _first(lines, _LONGEST_MATCH)
        return "\n".join(shown) + "\nThere are more. Narrow the search." * (len(shown) < len(lines))

    def _change(
        self, action: Edit | Write, intent: str | None, intend: Callable[[str], None]
    ) -> str:
        path = self._folder.find(action.path)
        before = _existing(path) if isinstance(action, Edit) else content_of(path)
        if before is None or _fingerprint(before) != intent:
            file = TextFile.of(before or b"")
            after = (
                file.edited(action.old, action.new)
                if isinstance(action, Edit)
                else file.rewritten(action.content)
            )
            intend(_fingerprint(after))
            replace(path, after)
        return "Saved."

    def _delete(self, action: Delete, intent: str | None, intend: Callable[[str], None]) -> str:
        path = self._folder.find(action.path, follow=False)
        if path.is_dir() and not path.is_symlink():
            raise ToolError("That is a folder. Delete its files.")
        if not intent and not os.path.lexists(path):
            raise ToolError("There is no such file.")
        intend(_BEGUN)
        path.unlink(missing_ok=True)
        return "Deleted."

    def _run(self, action: Run, intent: str | None, intend: Callable[[str], None]) -> str:
        if intent:  # A command can change files too, and only the model knows if twice is harmless.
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


def shortened(output: str, most: int) -> str:
    """The end gets more: that is where a test run sums up."""
    return clipped(output, most, end_weight=2)


def _result(output: str, *, ok: bool) -> Result:
    return Result(ok=ok, output=shortened(storable(output), MOST_CHARACTERS))


def _first(lines: list[str], longest: int) -> list[str]:
    """The lines that fit into one output, with room left for a line about them."""
    shown, room = [], MOST_CHARACTERS - 100
    for line in lines:
        short = line if len(line) <= longest else f"{line[:longest]}[the line goes on]"
        if (room := room - len(short) - 1) < 0:
            break
        shown.append(short)
    return shown


def _existing(path: Path) -> bytes:
    if (content := content_of(path)) is None:
        raise ToolError("There is no such file. Read its folder to see what is there.")
    return content


def _checked(command: str) -> str:
    if not command.strip() or len(command) > _LONGEST_COMMAND:
        raise ToolError(f"A command or pattern must have 1 to {_LONGEST_COMMAND:,} characters.")
    return command


def _fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
