"""Indexed audio and video tracks, readable from any packet number."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from resources.media import flv
from resources.media.containers import open_container, packets_of
from resources.media.nal import Syntax

# These have no table to seek by, but can be read from the first byte of any packet.
_SEEK_BY_BYTE = ("flv", "live_flv", "mpegts", "mp3", "aac", "wav")
_SEEK_BY_TIME = ("mov", "matroska")
# Demuxers may swallow the first packets after a seek.
_PREROLL_PACKETS = 8


@dataclass(frozen=True, eq=False)
class Track:
    """A track in file order. `times` are seconds on the timeline, and `stamps` in the file.

    `positions` count from where the file is opened, which is `first_byte` after a codec change.
    """

    path: Path
    stream: int
    codec: str
    positions: NDArray[np.int64]
    stamps: NDArray[np.float64]
    times: NDArray[np.float64]
    end: float
    first_byte: int = field(default=0, kw_only=True)

    @property
    def file_positions(self) -> NDArray[np.int64]:
        return self.positions + (self.first_byte and self.first_byte - len(flv.HEADER))

    def read(self, first: int, stop: int) -> "Iterator[tuple[int, av.Packet[Any]]]":
        """The packets from number `first` up to `stop`, each with its number."""
        for seek in (True, False):
            with open_container(self.path, self.first_byte) as container:
                if seek and first > _PREROLL_PACKETS:
                    self._seek(container, first - _PREROLL_PACKETS)
                arrived = not seek
                for number, packet in self._numbered(container):
                    if number > first and not arrived:
                        break  # The seek went too far, so read from the start.
                    arrived = True
                    if number >= stop:
                        break
                    if number >= first:
                        yield number, packet
                if arrived:
                    return

    def _seek(self, container: InputContainer, number: int) -> None:
        stream = container.streams[self.stream]
        kind = container.format.name.split(",")[0]
        with suppress(av.FFmpegError):
            if kind in _SEEK_BY_BYTE:
                container.seek(int(self.positions[number]), unsupported_byte_offset=True)
            elif kind in _SEEK_BY_TIME and stream.time_base:
                container.seek(int(self.stamps[number] / float(stream.time_base)), stream=stream)

    def _numbered(self, container: InputContainer) -> "Iterator[tuple[int, av.Packet[Any]]]":
        # By position, since timestamps repeat after a reset and are lost in some seeks.
        number = 0
        for packet in packets_of(container, self.path, container.streams[self.stream]):
            at = packet.pos
            if at is not None and (number >= len(self.times) or at != self.positions[number]):
                number = int(np.searchsorted(self.positions, at))
            yield number, packet
            number += 1


@dataclass(frozen=True, eq=False)
class SoundTrack(Track):
    """An audio track. `configs` maps a packet number to the codec header that starts there."""

    configs: dict[int, bytes]
    is_plain_aac: bool

    def span(self, start: float, end: float) -> tuple[int, int]:
        """The packet numbers that cover this time, with a few before for the decoder to settle."""
        first, stop = np.searchsorted(np.maximum.accumulate(self.times), [start, end])
        return max(int(first) - _PREROLL_PACKETS, 0), int(stop)

    def config_at(self, number: int) -> bytes:
        return self.configs[max(since for since in self.configs if since <= number)]


def decoded(
    track: SoundTrack, start: float, end: float
) -> "Iterator[tuple[float, av.Packet[Any], list[av.AudioFrame]]]":
    """Each packet around this time with its time and frames. A damaged one has no frames."""
    for number, packet in track.read(*track.span(start, end)):
        decoder = packet.stream.codec_context
        if not decoder.is_open and decoder.extradata:
            decoder.extradata = track.config_at(number)
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            frames = []
        time = float(track.times[number])
        if frames and packet.pts is not None and frames[0].pts is not None:
            # The decoder drops the encoder's lead-in, and moves the frame's time to match.
            time += (frames[0].pts - packet.pts) * float(packet.time_base)
        yield time, packet, frames


@dataclass(frozen=True)
class Shape:
    width: int
    height: int
    pixels: str = "yuv420p"
    pixel_aspect: Fraction = Fraction(1)
    rotation: int = 0


@dataclass(frozen=True)
class Keyframe:
    """A keyframe. `is_entry` is true if a stream copy can start here."""

    number: int
    shape: Shape
    parameter_sets: tuple[bytes, ...]
    is_entry: bool


@dataclass(frozen=True, eq=False)
class PictureTrack(Track):
    """A video track. `syntax` is set for H.264 and HEVC; `damaged` holds packet numbers."""

    syntax: Syntax | None
    keyframes: dict[int, Keyframe]
    damaged: frozenset[int]

    def data(self, number: int, packet: "av.Packet[Any]", spliced: bool = False) -> bytes:
        """The packet in a form that needs no header from the container."""
        if self.syntax is None:
            return bytes(packet)
        key = self.keyframes.get(number)
        return self.syntax.annex_b(memoryview(packet), key.parameter_sets if key else (), spliced)
