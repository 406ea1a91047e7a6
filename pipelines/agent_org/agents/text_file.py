"""Changing a file's text, and keeping its encoding and its line ends as they were."""

import codecs
import re
from dataclasses import dataclass
from typing import Self

from pipelines.agent_org.agents.folder import ToolError

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_LINE_END = r"(?:\r\n|(?<!\r)\n)"
_UNKNOWN = "\ufffd"


@dataclass(frozen=True)
class TextFile:
    """Bytes that are not UTF-8 stay in `text` as escapes, so that they are written back as is."""

    text: str = ""
    mark: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, content: bytes) -> Self:
        mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
        encoding = _MARKS.get(mark, "utf-8")
        try:
            text = content[len(mark) :].decode(encoding, "surrogateescape")
            if (mark + text.encode(encoding, "surrogateescape") == content) and "\0" not in text:
                return cls(text, mark, encoding)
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
            raise ToolError(f"`old` is not in the file. {self._why_not(old)}")
        if other := wanted.search(self.text, match.start() + 1):
            first, second = (self.text.count("\n", 0, each.start()) + 1 for each in (match, other))
            raise ToolError(
                f"`old` is in the file more than once, first at lines {first} and {second}. "
                "Quote more of the lines around it."
            )
        new = _ended_like(match[0] if "\n" in match[0] else self.text, new)
        return self._encoded(self.text[: match.start()] + new + self.text[match.end() :])

    def rewritten(self, text: str) -> bytes:
        if _UNKNOWN in text and _UNDECODED.search(self.text):
            raise ToolError(
                f"The file is not UTF-8, and {_UNKNOWN} would destroy text. Use `edit`."
            )
        return self._encoded(_ended_like(self.text, text.removeprefix("\ufeff" * bool(self.mark))))

    def _encoded(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "surrogateescape")

    def _why_not(self, old: str) -> str:
        if _UNKNOWN in old:
            return f"{_UNKNOWN} stands for bytes that are not UTF-8. Quote text beside them."
        if "".join(old.split()) in "".join(self.text.split()):
            return "It differs only in white space. Copy the indentation and line breaks exactly."
        return "Read the file again, and copy the text exactly."


def _ended_like(model: str, text: str) -> str:
    mostly_crlf = 2 * model.count("\r\n") > model.count("\n")
    return re.sub(_LINE_END, "\r\n", text) if mostly_crlf else text
