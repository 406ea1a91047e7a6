"""Pieces of sound and video that any browser can play, on the same timeline as the cuts."""

import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av

from resources.media import pictures
from resources.media.aac import SoundFormat
from resources.media.ffmpeg import run_ffmpeg, url
from resources.media.index import Excerpt
from resources.media.pcm import wav
from resources.media.pictures import Picture, Target
from resources.media.sound import samples
from resources.media.timeline import Timeline
from resources.media.tracks import Shape
from resources.progress import ProgressCallback

_SOUND = SoundFormat(24_000, "mono")
_SAMPLE_BYTES = 2
# A resampler holds its last samples back, which would click between two pieces.
_RUN_OUT_SECONDS = 0.1
_SMALL = "scale=-2:270"
# This preset reorders no frames, and a keyframe each second makes seeking quick.
_VIDEO = Target(
    "h264", Shape(640, 360), Fraction(30), ("-preset", "ultrafast", "-crf", "28", "-g", "30")
)
_FRAGMENTED = {"movflags": "frag_keyframe+delay_moov+default_base_moof"}


@dataclass(frozen=True)
class RecordingPreview:
    """Previews of a recording. It holds the index, which is slow to make."""

    timeline: Timeline

    def sound(self, start_ms: int, end_ms: int) -> bytes:
        """A WAV file of just this length, silent where nothing was recorded."""
        start, end = start_ms / 1000, end_ms / 1000
        pcm = bytearray()
        for fragment in self.timeline.fragments:
            at, part = fragment.at, fragment.excerpt
            since = max(start - at + part.start, part.start)
            until = min(end + _RUN_OUT_SECONDS - at + part.start, part.end)
            if since < until:
                pcm += b"".join(samples(part.index.sound, since, until, _SOUND))
        size = round((end - start) * _SOUND.rate) * _SAMPLE_BYTES
        return wav(bytes(pcm[:size].ljust(size, b"\0")), _SOUND.rate)

    def video(self, start_ms: int, end_ms: int, on_progress: ProgressCallback) -> bytes | None:
        """A small, silent, fragmented MP4 of this time, or None for a recording of sound alone.

        All pieces have one format, so a browser can join them. Only this time is converted.
        """
        if not any(each.excerpt.index.picture for each in self.timeline.fragments):
            return None
        file, (width, height) = io.BytesIO(), _VIDEO.size
        with (
            tempfile.TemporaryDirectory() as folder,
            av.open(file, "w", format="mp4", options=_FRAGMENTED) as out,
        ):
            tick = 1 / _VIDEO.rate
            stream = out.add_mux_stream(_VIDEO.codec, width=width, height=height, time_base=tick)
            frames = self._frames(start_ms / 1000, end_ms / 1000, Path(folder), on_progress)
            for number, frame in enumerate(frames):
                packet = av.Packet(frame.data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, tick, frame.is_key
                packet.pts, packet.dts, packet.duration = number, number, 1
                out.mux(packet)
        return file.getvalue()

    def _frames(
        self, start: float, end: float, scratch: Path, on_progress: ProgressCallback
    ) -> Iterator[Picture]:
        """Yield one frame for each tick. The last picture stays after the recording's end."""
        for fragment in self.timeline.fragments:
            zero, is_last = fragment.zero, fragment is self.timeline.fragments[-1]
            since, until = max(start, fragment.at), end if is_last else min(end, fragment.end)
            if since >= until:
                continue
            for part in Excerpt(fragment.excerpt.index, since - zero, until - zero).by_codec():
                if (track := part.index.picture) is None:
                    first, last = _on_a_tick(since), _on_a_tick(until)
                    if first < last:
                        about = fragment.path
                        yield from pictures.black(first, last, _VIDEO, scratch, about, on_progress)
                    continue
                for each in pictures.segments(track, part.start, part.end):
                    first, last = (_on_a_tick(zero + time) for time in (each.start, each.end))
                    if first < last:
                        exact = replace(each, start=first - zero, end=last - zero)
                        yield from pictures.encoded(track, exact, _VIDEO, scratch, on_progress)

    def still(self, at_ms: int, on_progress: ProgressCallback) -> bytes | None:
        """A small JPEG, or None for sound alone. An error from `on_progress` stops ffmpeg."""
        fragment = next(each for each in self.timeline.fragments[::-1] if each.at <= at_ms / 1000)
        moment = max(min(at_ms / 1000 - fragment.zero, fragment.excerpt.end - 0.5), 0)
        part = next(Excerpt(fragment.excerpt.index, moment, moment + 1).by_codec())
        if (track := part.index.picture) is None:
            return None
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "source"), Path(folder, "still")
            frame = pictures.single_frame(track, moment, source, _SMALL, on_progress)
            jpeg = ["-frames:v", "1", "-pix_fmt", "yuvj420p", "-q:v", "5", "-f", "mjpeg", url(out)]
            run_ffmpeg([*frame, *jpeg], track.path, on_progress=on_progress)
            return out.read_bytes()


def _on_a_tick(seconds: float) -> float:
    return float(round(seconds * _VIDEO.rate) / _VIDEO.rate)
