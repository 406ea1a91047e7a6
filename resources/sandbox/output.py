"""Capture a command's output as plain text of bounded size."""

import re

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # Colours and cursor movement.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class Output:
    """Keeps the first and the last `half` bytes of all that it is given."""

    def __init__(self, half: int = 500_000) -> None:
        self._half = half
        self._kept = bytearray()
        self._left_out = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._left_out += excess

    def text(self) -> str:
        if not self._left_out:
            return _plain(self._kept)
        head, tail = self._kept[: self._half], self._kept[self._half :]
        return f"{_plain(head)}\n[{self._left_out:,} bytes left out]\n{_plain(tail)}"


def _plain(raw: bytearray) -> str:
    text = raw.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return _ESCAPES.sub("", text)
