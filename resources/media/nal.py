"""Parse the NAL units of H.264 and HEVC packets, as far as splicing needs.

Frames from two encoders can follow each other in one track when every keyframe carries its own
parameter sets. So packets are passed around in Annex B form, with the sets inside.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_START = b"\0\0\1"
_BLA, _CRA = 16, 21

Unit = bytes | memoryview


@dataclass(frozen=True)
class Syntax:
    """A stream's NAL framing. `length_bytes` is the size of each length prefix; 0 is Annex B."""

    hevc: bool
    length_bytes: int

    @classmethod
    def of(cls, codec: str, header: bytes) -> Self | None:
        if codec not in ("h264", "hevc"):
            return None
        at = 21 if codec == "hevc" else 4
        has_lengths = len(header) > at and not header.startswith((_START, b"\0" + _START))
        return cls(codec == "hevc", (header[at] & 3) + 1 if has_lengths else 0)

    def units(self, data: memoryview) -> list[Unit]:
        if not self.length_bytes:
            return [unit for part in bytes(data).split(_START)[1:] if (unit := part.rstrip(b"\0"))]
        units: list[Unit] = []
        at = 0
        while (body := at + self.length_bytes) < len(data):
            at = body + int.from_bytes(data[at:body])
            if at > body:
                units.append(data[body:at])
        return units

    def is_whole(self, data: memoryview) -> bool:
        """Whether the lengths add up, which they rarely do in a damaged packet."""
        at = 0
        while self.length_bytes and at < len(data):
            length = int.from_bytes(data[at : at + self.length_bytes])
            if not length:
                return False
            at += self.length_bytes + length
        return not self.length_bytes or at == len(data)

    def header_units(self, header: bytes) -> list[Unit]:
        """The parameter sets in a container's codec header."""
        if not self.length_bytes:
            return self.units(memoryview(header))
        units: list[Unit] = []
        at = 23 if self.hevc else 5
        for group in range(int.from_bytes(header[22:23]) if self.hevc else 2):
            if self.hevc:
                count, at = int.from_bytes(header[at + 1 : at + 3]), at + 3
            else:
                count, at = int.from_bytes(header[at : at + 1]) & (255 if group else 31), at + 1
            for _ in range(count):
                body = at + 2
                at = body + int.from_bytes(header[at:body])
                units.append(header[body:at])
        return [unit for unit in units if unit]

    def updated(self, sets: tuple[bytes, ...], units: Iterable[Unit]) -> tuple[bytes, ...]:
        """The parameter sets in force once these units have been seen."""
        new = [bytes(unit) for unit in units if self._is_set(unit)]
        replaced = {self._kind(unit) for unit in new}
        kept = [unit for unit in sets if self._kind(unit) not in replaced]
        return tuple(sorted(dict.fromkeys(kept + new), key=self._kind))

    def is_entry(self, units: Iterable[Unit]) -> bool:
        """Whether this keyframe can follow pictures from another encoder."""
        entries = range(_BLA, _CRA + 1) if self.hevc else (5,)
        return any(self._kind(unit) in entries for unit in units)

    def annex_b(
        self, data: memoryview, sets: tuple[bytes, ...] = (), spliced: bool = False
    ) -> bytes:
        """The packet in Annex B form. A keyframe is given its `sets`."""
        if not sets and not self.length_bytes:
            return bytes(data)
        units = self.units(data)
        if sets:
            delimiter = 35 if self.hevc else 9
            units = [u for u in units if not self._is_set(u) and self._kind(u) != delimiter]
        if spliced and self.hevc:
            # A BLA is a CRA that tells the decoder to forget the pictures before it.
            bla = bytes([_BLA << 1])
            units = [bla + u[1:] if self._kind(u) == _CRA else u for u in units]
        return joined([*sets, *units])

    def _kind(self, unit: Unit) -> int:
        return unit[0] >> 1 & 63 if self.hevc else unit[0] & 31

    def _is_set(self, unit: Unit) -> bool:
        return self._kind(unit) in ((32, 33, 34) if self.hevc else (7, 8))


def joined(units: Iterable[Unit]) -> bytes:
    return (b"\0" + _START).join([b"", *units])
