"""Decode a recording's audio onto the timeline, and join excerpts into one stream of AAC."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import av

from resources.media.aac import FRAME_SAMPLES, SoundFormat, plain_format, without_header
from resources.media.containers import Recording, atomic_output
from resources.media.errors import corrupt
from resources.media.index import Excerpt
from resources.media.loudness import NO_EFFECTS, SoundEffects
from resources.media.pcm import RATE, Pcm
from resources.media.timeline import Timeline, timeline_of
from resources.media.tracks import SoundTrack, decoded
from resources.progress import ProgressCallback, ignore_progress, part_of, throttled

# Timestamps of live streams jitter. Following them more closely would put clicks in the sound.
SLACK_SECONDS = 0.06
_BATCH_SECONDS = 1
BITS_PER_SECOND = 256_000
_ENCODED = SoundFormat(48_000, "stereo")


def extract_sound(
    recording: Recording | Timeline, out: Path, on_progress: ProgressCallback = ignore_progress
) -> Pcm:
    on_progress, mono = throttled(on_progress), SoundFormat(RATE, "mono")
    timeline = timeline_of(recording, part_of(on_progress, 0, 0))
    with atomic_output(out) as draft, draft.open("wb") as file:
        for fragment in timeline.fragments:
            part, is_last = fragment.excerpt, fragment is timeline.fragments[-1]
            end = max(part.index.sound.end, part.start) if is_last else part.end
            for block in samples(part.index.sound, part.start, end, mono, pad=not is_last):
                file.write(block)
                on_progress(file.tell() / (2 * RATE * timeline.end))
        if not file.tell():
            raise corrupt(timeline.fragments[0].path, "none of its sound can be decoded")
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


def soundtrack(
    excerpts: Sequence[Excerpt], effects: SoundEffects, on_progress: ProgressCallback
) -> Soundtrack:
    """Copy the audio if it is all the same plain AAC and has no effects, or else encode it."""
    formats = {found for excerpt in excerpts for found in _formats(excerpt)}
    if effects == NO_EFFECTS and len(formats) == 1 and (only := formats.pop()):
        return Soundtrack(only, 0, _copied_packets(excerpts, only))
    seconds = sum(excerpt.end - excerpt.start for excerpt in excerpts)
    frames = effects.apply(partial(_frames, excerpts), seconds, on_progress)
    # The encoder leads in with one packet.
    return Soundtrack(_ENCODED, -1, _encoded_packets(frames))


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
        total = int(elapsed / step + (0.01 if excerpt is excerpts[-1] else 0.5))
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


def _frames(excerpts: Sequence[Excerpt]) -> Iterator[av.AudioFrame]:
    for excerpt in excerpts:
        blocks = samples(excerpt.index.sound, excerpt.start, excerpt.end, _ENCODED)
        yield from (_frame(block, _ENCODED) for block in blocks if block)


def _encoded_packets(frames: Iterable[av.AudioFrame]) -> Iterator[bytes]:
    encoder = _encoder(_ENCODED)
    for frame in frames:
        yield from map(bytes, encoder.encode(frame))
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
