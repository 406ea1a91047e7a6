"""Join the audio of several excerpts into one continuous stream of AAC packets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import av

from resources.media.aac import FRAME_SAMPLES, SoundFormat, plain_format, without_header
from resources.media.sound import SLACK_SECONDS, decoded, samples
from resources.media.tracks import SoundTrack

BITS_PER_SECOND = 256_000
_ENCODED = SoundFormat(48_000, "stereo")


@dataclass(frozen=True)
class Passage:
    track: SoundTrack
    start: float
    end: float


@dataclass(frozen=True)
class Soundtrack:
    """AAC packets, numbered from `first`. Packet 0 plays at time 0."""

    format: SoundFormat
    first: int
    packets: Iterator[bytes]


def soundtrack(passages: Sequence[Passage]) -> Soundtrack:
    """Copy the audio if it is all the same plain AAC, or else encode it."""
    formats = {found for passage in passages for found in _formats(passage)}
    if len(formats) == 1 and (only := formats.pop()):
        return Soundtrack(only, 0, _copied(passages, only))
    return Soundtrack(_ENCODED, -1, _encoded(passages))  # The encoder leads in with one packet.


def _formats(passage: Passage) -> set[SoundFormat | None]:
    track = passage.track
    if not track.is_plain_aac:
        return {None}
    first, stop = track.span(passage.start, passage.end)
    changes = (config for since, config in track.configs.items() if first < since < stop)
    return {plain_format(config) for config in (track.config_at(first), *changes)}


def _copied(passages: Sequence[Passage], kind: SoundFormat) -> Iterator[bytes]:
    """Copy packets, replacing gaps and damage with silence and dropping overlaps."""
    silence = _silent_packet(kind)
    step = FRAME_SAMPLES / kind.rate
    done, elapsed = 0, 0.0
    for passage in passages:
        zero = passage.start - elapsed
        elapsed += passage.end - passage.start
        # Never longer than the picture, so that a clip's length is the length of its picture.
        total = int(elapsed / step + 0.01)
        in_sync = False
        for time, packet, frames in decoded(passage.track, passage.start, passage.end):
            late = (time - zero) / step - done
            if not frames or ((not in_sync or -late * step > SLACK_SECONDS) and late < -0.5):
                in_sync = False
                continue
            if not in_sync or late * step > SLACK_SECONDS:
                for _ in range(min(round(late), total - done)):
                    yield silence
                    done += 1
            in_sync = True
            if done < total:
                yield without_header(memoryview(packet))
                done += 1
        for _ in range(total - done):
            yield silence
        done = total


def _encoded(passages: Sequence[Passage]) -> Iterator[bytes]:
    encoder = _encoder(_ENCODED)
    for passage in passages:
        for block in samples(passage.track, passage.start, passage.end, _ENCODED):
            if block:
                yield from map(bytes, encoder.encode(_frame(block, _ENCODED)))
    yield from map(bytes, encoder.encode(None))


def _silent_packet(kind: SoundFormat) -> bytes:
    encoder = _encoder(kind)
    packets = encoder.encode(_frame(bytes(16 * FRAME_SAMPLES), kind)) + encoder.encode(None)
    return bytes(packets[2])  # The first ones carry the encoder's name.


def _encoder(kind: SoundFormat) -> av.AudioCodecContext:
    encoder = av.CodecContext.create("aac", "w")
    encoder.sample_rate, encoder.layout, encoder.format = kind.rate, kind.layout, "fltp"
    encoder.time_base = Fraction(1, kind.rate)
    encoder.bit_rate = BITS_PER_SECOND
    encoder.options = {"aac_coder": "fast"}  # As good as the default at this bit rate.
    return encoder


def _frame(block: bytes, kind: SoundFormat) -> av.AudioFrame:
    count = len(block) // (2 * av.AudioLayout(kind.layout).nb_channels)
    frame = av.AudioFrame("s16", kind.layout, count)
    frame.planes[0].update(block)
    frame.sample_rate = kind.rate
    return frame
