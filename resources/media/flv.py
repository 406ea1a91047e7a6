"""Read an FLV file from a later tag, as if it began there.

When the video codec changes, the demuxer adds a stream, whose packets PyAV does not return.
"""

import io
import os
from pathlib import Path

HEADER = b"FLV\x01\x05\0\0\0\x09\0\0\0\0"
# A tag's own header, and the length that follows its data.
_TAG_OVERHEAD = 15


def tag_after(path: Path, position: int) -> int | None:
    """Return the position of the tag after the one at `position`, or None in another format."""
    with path.open("rb") as file:
        if file.read(3) != HEADER[:3]:
            return None
        file.seek(position + 1)
        return position + int.from_bytes(file.read(3)) + _TAG_OVERHEAD


class FlvTail(io.FileIO):
    """An FLV header, followed by the file's tags from `first_byte` on."""

    def __init__(self, path: Path, first_byte: int) -> None:
        super().__init__(path)
        self._shift = first_byte - len(HEADER)
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        shift = self._shift if whence == os.SEEK_SET else 0
        return super().seek(offset + shift, whence) - self._shift

    def tell(self) -> int:
        return super().tell() - self._shift

    def read(self, size: int | None = -1, /) -> bytes:
        header = HEADER[self.tell() :]
        data = super().read(size)
        return header[: len(data)] + data[len(header) :]
