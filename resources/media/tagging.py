"""Add tags, chapters and a cover image to a clip, or to its sound alone."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from resources.media.aac import SoundFormat
from resources.media.containers import (
    Recording,
    atomic_output,
    is_art,
    open_container,
    packets_of,
    probe,
)
from resources.media.cutting import duration_ms
from resources.media.ffmpeg import reading, run_ffmpeg, url
from resources.media.index import index_of
from resources.media.pictures import single_frame
from resources.media.sound import samples
from resources.media.tracks import SoundTrack
from resources.progress import ProgressCallback, ignore_progress, part_of, throttled

_IMAGES = "jpeg_pipe,png_pipe,bmp_pipe,webp_pipe"
_FRONT_COVER = ("-metadata:s:v", "comment=Cover (front)")
_AUDIO_FORMATS = {
    ".m4a": ("-movflags", "+faststart", "-f", "ipod"),
    # Windows reads no later version of ID3.
    ".mp3": ("-c:a", "libmp3lame", "-q:a", "0", "-id3v2_version", "3", *_FRONT_COVER, "-f", "mp3"),
    ".flac": ("-c:a", "flac", "-sample_fmt", "s16", *_FRONT_COVER, "-f", "flac"),
}
_WAVEFORM = "showwavespic=s=1280x720:colors=0x7fc8f8:scale=sqrt"
_WAVEFORM_SECONDS = 30
_WAVEFORM_SOUND = SoundFormat(8000, "mono")


def cover(
    recording: Recording, at_ms: int, out: Path, on_progress: ProgressCallback = ignore_progress
) -> Path:
    """Write a JPEG of the frame at this time. Audio-only files give their art or a waveform."""
    on_progress = throttled(on_progress)
    index = index_of(recording.path, on_progress)
    at = max(min(at_ms / 1000, index.end - 0.5), 0)
    with atomic_output(out) as draft:
        source = draft.with_name("source")
        if index.picture:
            arguments = single_frame(index.picture, at, source, "null", on_progress)
        else:
            arguments = _art(recording.path, source) or _waveform(index.sound, at, source)
        jpeg = ["-frames:v", "1", "-pix_fmt", "yuvj420p", "-q:v", "3", "-f", "mjpeg", url(draft)]
        run_ffmpeg([*arguments, *jpeg], recording.path, on_progress=on_progress)
    return out


def tag(
    clip: Path,
    out: Path,
    tags: Mapping[str, str],
    cover: Path | None,
    chapters: Sequence[tuple[int, str]] = (),
    on_progress: ProgressCallback = ignore_progress,
) -> Path:
    """Copy a clip to `out` with these tags, a JPEG cover, and chapters as (start_ms, title)."""
    length_ms = duration_ms(clip)
    with open_container(clip) as container:
        pictures = sum(not is_art(stream) for stream in container.streams.video)
    with atomic_output(out) as draft:
        # In a file, because a command line is too short for a long set list.
        metadata = draft.with_name("metadata")
        metadata.write_bytes(_metadata(tags, chapters, length_ms).encode(errors="replace"))
        inputs = [*reading(clip, "mov"), "-f", "ffmetadata", *reading(metadata, "ffmetadata")]
        maps = ["-map", "0:V?", "-map", "0:a", "-map_metadata", "1", "-map_chapters", "1"]
        if cover:
            inputs += ["-f", "jpeg_pipe", *reading(cover, "jpeg_pipe")]
            maps += ["-map", "2", f"-disposition:v:{pictures}", "attached_pic"]
        output = ["-c", "copy", "-movflags", "+faststart", "-f", "mp4", url(draft)]
        run_ffmpeg([*inputs, *maps, *output], clip, length_ms / 1000, on_progress)
    return out


def export_audio(
    clip: Path, out: Path, tags: Mapping[str, str], on_progress: ProgressCallback = ignore_progress
) -> Path:
    """Write a clip's sound as `.m4a`, `.mp3` or `.flac`, with tags and a frame as its cover."""
    length_ms = duration_ms(clip)
    with atomic_output(out) as draft:
        picture = cover(
            probe(clip), length_ms // 2, draft.with_name("cover"), part_of(on_progress, 0, 0)
        )
        metadata = draft.with_name("metadata")
        metadata.write_bytes(_metadata(tags, (), length_ms).encode(errors="replace"))
        inputs = [*reading(clip, "mov"), "-f", "ffmetadata", *reading(metadata, "ffmetadata")]
        inputs += ["-f", "jpeg_pipe", *reading(picture, "jpeg_pipe")]
        maps = ["-map", "0:a", "-map", "2", "-map_metadata", "1", "-disposition:v", "attached_pic"]
        output = ["-c", "copy", *_AUDIO_FORMATS[out.suffix], url(draft)]
        run_ffmpeg([*inputs, *maps, *output], clip, length_ms / 1000, on_progress)
    return out


def _art(path: Path, scratch: Path) -> list[str] | None:
    with open_container(path) as container:
        for stream in filter(is_art, container.streams.video):
            if stream.codec_context.width and (
                art := next(packets_of(container, path, stream), None)
            ):
                scratch.write_bytes(bytes(art))
                return reading(scratch, _IMAGES)
    return None


def _waveform(track: SoundTrack, at: float, scratch: Path) -> list[str]:
    start = max(min(at, track.end - _WAVEFORM_SECONDS), 0)
    end = max(min(start + _WAVEFORM_SECONDS, track.end), start + 1)
    scratch.write_bytes(b"".join(samples(track, start, end, _WAVEFORM_SOUND)))
    raw = ["-f", "s16le", "-ar", str(_WAVEFORM_SOUND.rate), *reading(scratch, "s16le")]
    return [*raw, "-filter_complex", _WAVEFORM]


def _metadata(tags: Mapping[str, str], chapters: Sequence[tuple[int, str]], end_ms: int) -> str:
    lines = [";FFMETADATA1", *(f"{_escaped(key)}={_escaped(text)}" for key, text in tags.items())]
    kept = sorted(chapter for chapter in chapters if chapter[0] < end_ms)
    for (start, title), (end, _) in zip(kept, [*kept[1:], (end_ms, "")], strict=False):
        lines += ["[CHAPTER]", "TIMEBASE=1/1000", f"START={start}", f"END={end}"]
        lines.append(f"title={_escaped(title)}")
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    escaped = re.sub(r"[=;#\\\n\r]", r"\\\g<0>", text.replace("\0", ""))
    # ffmpeg reads on past a line that ends in a backslash, even an escaped one. A NUL stops it.
    return escaped + "\0" if text.endswith("\\") else escaped
