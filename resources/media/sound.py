"""Decode a recording's audio, with each sample at its position on the timeline."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from resources.media.aac import SoundFormat
from resources.media.atomic_write import atomic_output
from resources.media.errors import corrupt
from resources.media.index import index_of
from resources.media.pacing import throttled
from resources.media.pcm import RATE, Pcm
from resources.media.probing import Recording
from resources.media.tracks import SoundTrack
from resources.progress import ProgressCallback, ignore_progress, part_of

# Timestamps of live streams jitter. Following them more closely would put clicks in the sound.
SLACK_SECONDS = 0.06
_BATCH_SECONDS = 1
_INDEXING_SHARE = 0.3


def extract_sound(
    recording: Recording, out: Path, on_progress: ProgressCallback = ignore_progress
) -> Pcm:
    on_progress = throttled(on_progress)
    track = index_of(recording.path, part_of(on_progress, 0, _INDEXING_SHARE)).sound
    decoding = part_of(on_progress, _INDEXING_SHARE, 1)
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
