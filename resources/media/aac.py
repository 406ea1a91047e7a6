"""Parse AAC's two-byte AudioSpecificConfig and ADTS headers."""

from dataclasses import dataclass

FRAME_SAMPLES = 1024
_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
_LAYOUTS = {1: "mono", 2: "stereo"}
_LOW_COMPLEXITY = 2


@dataclass(frozen=True)
class SoundFormat:
    rate: int
    layout: str


def plain_format(config: bytes) -> SoundFormat | None:
    """The format of ordinary mono or stereo AAC, and None for any other kind."""
    bits = int.from_bytes(config[:2])
    kind, rate, channels, flags = bits >> 11, bits >> 7 & 15, bits >> 3 & 15, bits & 7
    if kind != _LOW_COMPLEXITY or rate >= len(_RATES) or channels not in _LAYOUTS or flags:
        return None
    return SoundFormat(_RATES[rate], _LAYOUTS[channels])


def adts_config(data: memoryview) -> bytes | None:
    """Return the AudioSpecificConfig from a packet's ADTS header (TS and .aac files)."""
    if not _has_adts_header(data):
        return None
    kind, rate, channels = (data[2] >> 6) + 1, data[2] >> 2 & 15, (data[2] & 1) << 2 | data[3] >> 6
    return (kind << 11 | rate << 7 | channels << 3).to_bytes(2)


def packet_seconds(config: bytes) -> float | None:
    rate = int.from_bytes(config[:2]) >> 7 & 15
    return FRAME_SAMPLES / _RATES[rate] if rate < len(_RATES) else None


def without_header(data: memoryview) -> bytes:
    return bytes(data[7 if data[1] & 1 else 9 :] if _has_adts_header(data) else data)


def _has_adts_header(data: memoryview) -> bool:
    return len(data) > 7 and data[0] == 0xFF and data[1] & 0xF6 == 0xF0
