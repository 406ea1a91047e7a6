"""A model's access to files: paths kept inside its folder, and edits that keep the encoding."""

import codecs
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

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
