"""Audio and still previews that any browser can play, on the same timeline as the cuts."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from resources.media.aac import SoundFormat
from resources.media.ffmpeg import run_ffmpeg, url
from resources.media.index import Excerpt
from resources.media.pcm import wav
from resources.media.pictures import single_frame
from resources.media.sound import samples
from resources.media.timeline import Timeline
from resources.progress import ProgressCallback

_SOUND = SoundFormat(24_000, "mono")
_SAMPLE_BYTES = 2
# A resampler holds its last samples back, which would click between two pieces.
_RUN_OUT_SECONDS = 0.1
_SMALL = "scale=-2:270"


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

    def still(self, at_ms: int, on_progress: ProgressCallback) -> bytes | None:
        """A small JPEG, or None for sound alone. An error from `on_progress` stops ffmpeg."""
        fragment = next(each for each in self.timeline.fragments[::-1] if each.at <= at_ms / 1000)
        moment = max(min(at_ms / 1000 - fragment.zero, fragment.excerpt.end - 0.5), 0)
        part = next(Excerpt(fragment.excerpt.index, moment, moment + 1).by_codec())
        if (track := part.index.picture) is None:
            return None
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "source"), Path(folder, "still")
            frame = single_frame(track, moment, source, _SMALL, on_progress)
            jpeg = ["-frames:v", "1", "-pix_fmt", "yuvj420p", "-q:v", "5", "-f", "mjpeg", url(out)]
            run_ffmpeg([*frame, *jpeg], track.path, on_progress=on_progress)
            return out.read_bytes()
