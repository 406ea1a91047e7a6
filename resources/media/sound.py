"""Decode a recording's audio onto the timeline, and join excerpts into one stream of AAC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from resources.media.aac import FRAME_SAMPLES, SoundFormat, plain_format, without_header
from resources.media.containers import Recording, atomic_output
from resources.media.errors import corrupt
from resources.media.index import INDEXING_SHARE, Excerpt, index_of
from resources.media.pcm import RATE, Pcm
from resources.media.tracks import SoundTrack
from resources.progress import ProgressCallback, ignore_progress, part_of, throttled

# Timestamps of live streams jitter. Following them more closely would put clicks in the sound.
SLACK_SECONDS = 0.06
_BATCH_SECONDS = 1
BITS_PER_SECOND = 256_000
_ENCODED = SoundFormat(48_000, "stereo")


def extract_sound(
    recording: Recording, out: Path, on_progress: ProgressCallback = ignore_progress
) -> Pcm:
    on_progress = throttled(on_progress)
    track = index_of(recording.path, part_of(on_progress, 0, INDEXING_SHARE)).sound
    decoding = part_of(on_progress, INDEXING_SHARE, 1)
    with atomic_output(out) as draft, draft.open("wb") as file:
        for block in samples(track, 0, track.end, SoundFormat(RATE, "mono"), pad=False):
            file.write(block)
            decoding(file.tell() / (2 * RATE * track.end))
        if not file.tell():
            raise corrupt(recording.path, "none of its sound can be decoded")
    return Pcm(out)


def samples(
    track: SoundTrack, start: float, end: float, wanted: SoundFormat, pad: bool = True
) -> Iterator[bytes]:
    """Interleaved 16-bit samples for this time, with silence for gaps and damage."""
    width = 2 * av.AudioLayout(wanted.layout).nb_channels
    total, done = round((end - start) * wanted.rate), 0
    for time, block in _resampled(track, start, end, wanted, width):
        if not block:
            yield block  # Lets the caller report progress through a long damaged stretch.
            continue
        late = round((time - start) * wanted.rate) - done
        if done and abs(late) < SLACK_SECONDS * wanted.rate:
            late = 0
        silent = min(max(late, 0), total - done)
        yield from _silence(silent, wanted.rate, width)
        done += silent
        block = block[max(-late, 0) * width :][: (total - done) * width]
        done += len(block) // width
        yield block
    if pad:
        yield from _silence(total - done, wanted.rate, width)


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


def _resampled(
    track: SoundTrack, start: float, end: float, wanted: SoundFormat, width: int
) -> Iterator[tuple[float, bytes]]:
    resampler, made_for = None, None
    for time, frame in _batched(track, start, end):
        if frame is None:
            yield time, b""
            continue
        if resampler is None or _kind(frame) != made_for:
            resampler = av.AudioResampler("s16", wanted.layout, wanted.rate, threads=1)
            made_for = _kind(frame)
        try:
            made = resampler.resample(frame)
        except av.FFmpegError:  # Damage can decode to a layout that does not exist.
            resampler, made = None, []
        yield time, b"".join(memoryview(each.planes[0])[: each.samples * width] for each in made)


def _batched(
    track: SoundTrack, start: float, end: float
) -> Iterator[tuple[float, av.AudioFrame | None]]:
    """Yield contiguous audio in long frames, which resample faster, or None for damage."""
    batch, kind, began = av.AudioFifo(), None, start
    for time, _, frames in decoded(track, start, end):
        if not frames:
            yield time, None
        for frame in frames:
            held = batch.samples / frame.sample_rate
            is_next = abs(time - began - held) < SLACK_SECONDS
            if _kind(frame) != kind or not is_next or held > _BATCH_SECONDS:
                yield began, batch.read()
                batch, kind, began = av.AudioFifo(), _kind(frame), time
            frame.pts = None
            batch.write(frame)
            time += frame.samples / frame.sample_rate
    yield began, batch.read()


def _kind(frame: av.AudioFrame) -> tuple[int, av.AudioLayout, str]:
    return frame.sample_rate, frame.layout, frame.format.name


def _silence(count: int, rate: int, width: int) -> Iterator[bytes]:
    for at in range(0, count, rate):
        yield bytes(min(rate, count - at) * width)


@dataclass(frozen=True)
class Soundtrack:
    """AAC packets, numbered from `first`. Packet 0 plays at time 0."""

    format: SoundFormat
    first: int
    packets: Iterator[bytes]


def soundtrack(excerpts: Sequence[Excerpt]) -> Soundtrack:
    """Copy the audio if it is all the same plain AAC, or else encode it."""
    formats = {found for excerpt in excerpts for found in _formats(excerpt)}
    if len(formats) == 1 and (only := formats.pop()):
        return Soundtrack(only, 0, _copied_packets(excerpts, only))
    return Soundtrack(
        _ENCODED, -1, _encoded_packets(excerpts)
    )  # The encoder leads in with one packet.


def _formats(excerpt: Excerpt) -> set[SoundFormat | None]:
    track = excerpt.index.sound
    if not track.is_plain_aac:
        return {None}
    first, stop = track.span(excerpt.start, excerpt.end)
    changes = (config for since, config in track.configs.items() if first < since < stop)
    return {plain_format(config) for config in (track.config_at(first), *changes)}


def _copied_packets(excerpts: Sequence[Excerpt], kind: SoundFormat) -> Iterator[bytes]:
    """Copy packets, replacing gaps and damage with silence and dropping overlaps."""
    silence = _silent_packet(kind)
    step = FRAME_SAMPLES / kind.rate
    done, elapsed = 0, 0.0
    for excerpt in excerpts:
        zero = excerpt.start - elapsed
        elapsed += excerpt.end - excerpt.start
        # Never longer than the picture, so that a clip's length is the length of its picture.
        total = int(elapsed / step + 0.01)
        in_sync = False
        for time, packet, frames in decoded(excerpt.index.sound, excerpt.start, excerpt.end):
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


def _encoded_packets(excerpts: Sequence[Excerpt]) -> Iterator[bytes]:
    encoder = _encoder(_ENCODED)
    for excerpt in excerpts:
        for block in samples(excerpt.index.sound, excerpt.start, excerpt.end, _ENCODED):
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
