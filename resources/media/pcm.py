"""Random access to a recording's audio as a raw PCM file."""

import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
_SAMPLES_PER_MS = RATE // 1000
_SAMPLE = np.dtype("<i2")


@dataclass(frozen=True)
class Pcm:
    """Mono, 16 kHz, 16 bits, little-endian, on the recording's own timeline."""

    path: Path

    @property
    def duration_ms(self) -> int:
        return self.path.stat().st_size // _SAMPLE.itemsize // _SAMPLES_PER_MS

    def read(self, start_ms: int, end_ms: int) -> NDArray[np.float32]:
        """Samples from -1 to 1. Fewer come back at the end of the file."""
        count = max(end_ms - start_ms, 0) * _SAMPLES_PER_MS
        offset = start_ms * _SAMPLES_PER_MS * _SAMPLE.itemsize
        samples = np.fromfile(self.path, _SAMPLE, count, offset=offset).astype(np.float32)
        samples /= 32768
        return samples

    def without(self, spans: Sequence[tuple[int, int]], out: Path) -> "Pcm":
        """Write a copy without these spans of milliseconds, which must be in order."""
        edges = [0, *(ms * _SAMPLES_PER_MS for span in spans for ms in span), None]
        samples = np.memmap(self.path, _SAMPLE, "r")
        with out.open("wb") as file:
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                file.write(samples[start:end].data)
        return Pcm(out)


def wav(samples: bytes, rate: int) -> bytes:
    """Return 16-bit mono samples as a WAV file."""
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((1, _SAMPLE.itemsize, rate, 0, "NONE", ""))
        out.writeframes(samples)
    return file.getvalue()
