"""Cut clips from a recording, and join clips, as MP4 with continuous timestamps."""

import heapq
import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.stream import Stream

from resources.errors import WorkError
from resources.media import pictures
from resources.media.aac import FRAME_SAMPLES
from resources.media.containers import Recording, atomic_output, probe
from resources.media.errors import named
from resources.media.ffmpeg import url
from resources.media.index import INDEXING_SHARE, Excerpt, index_of
from resources.media.loudness import NO_EFFECTS, SoundEffects
from resources.media.nal import joined
from resources.media.pictures import TICK, CutPlan, Picture, Target
from resources.media.sound import BITS_PER_SECOND, Soundtrack, soundtrack
from resources.media.timeline import Timeline, timeline_of
from resources.media.tracks import Shape
from resources.progress import ProgressCallback, ignore_progress, part_of, throttled

_SHORTEST_SECONDS = 0.1
# Songs have a higher bit rate than a stream's average, and re-encoding can add to it.
_SIZE_MARGIN = 2
_SPARE_BYTES = 2**20
_HEV1_ENTRY = re.compile(rb"stsd\0{7}\x01.{4}hev1", re.DOTALL)


def cut(
    recording: Recording | Timeline,
    start_ms: int,
    end_ms: int,
    stem: Path,
    on_progress: ProgressCallback = ignore_progress,
    effects: SoundEffects = NO_EFFECTS,
) -> Path:
    """Write `stem` + `.mp4`, or `.m4a` for sound alone. Gaps in the recording are left out.

    The times may lie outside the recording.
    """
    timeline = timeline_of(recording, part_of(on_progress, 0, 0))
    excerpts = timeline.excerpts(start_ms / 1000, end_ms / 1000)
    if sum(map(_seconds, excerpts)) < _SHORTEST_SECONDS:
        raise WorkError(
            "outside_recording",
            f"There is nothing to cut from {start_ms / 1000:.1f} s to {end_ms / 1000:.1f} s "
            f"in {named(timeline.fragments[0].path)}, which is {timeline.end:.1f} s long.",
        )
    codec = _codec(excerpts)
    longest = max(excerpts, key=lambda each: (bool(each.index.picture), _seconds(each)))
    main = _plan(longest, codec, one_shape=True)
    # Within a song the sound must not lose a moment, so there the picture fits the sound.
    plans = [
        _plan(each, codec, main.shape if main else True, (n > 0, n < len(excerpts) - 1))
        for n, each in enumerate(excerpts)
    ]
    return _assemble(list(_scenes(excerpts, plans)), codec, stem, throttled(on_progress), effects)


def join(
    paths: Sequence[Path], stem: Path, on_progress: ProgressCallback = ignore_progress
) -> Path:
    """Join clips. Each starts at the sum of the `duration_ms` of those before it.

    Each keeps its resolution, so that none has to be re-encoded.
    """
    on_progress = throttled(on_progress)
    share = INDEXING_SHARE / len(paths)
    indexes = [
        index_of(p, part_of(on_progress, n * share, (n + 1) * share)) for n, p in enumerate(paths)
    ]
    excerpts = [Excerpt(index, 0, index.end) for index in indexes]
    codec = _codec(excerpts)
    scenes = list(_scenes(excerpts, [_plan(each, codec, one_shape=False) for each in excerpts]))
    return _assemble(scenes, codec, stem, part_of(on_progress, INDEXING_SHARE, 1), NO_EFFECTS)


def duration_ms(path: Path) -> int:
    """The length of a file that `cut`, `join` or `tag` wrote."""
    return probe(path).duration_ms or 0


def bytes_needed(timeline: Timeline, total_ms: int) -> int:
    """Return an upper estimate of the disk space for `total_ms` of the recording."""
    indexes = [fragment.excerpt.index for fragment in timeline.fragments]
    size = sum(index.last_position for index in indexes if index.picture)
    picture = _SIZE_MARGIN * size / max(timeline.end, _SHORTEST_SECONDS)
    sound = _SIZE_MARGIN * BITS_PER_SECOND / 8
    return round((picture + sound) * total_ms / 1000) + _SPARE_BYTES


@dataclass(frozen=True)
class _Scene:
    """An excerpt snapped to frame boundaries, and its start time in the new file."""

    excerpt: Excerpt
    plan: CutPlan | None
    at: float

    @property
    def seconds(self) -> float:
        return _seconds(self.excerpt)


def _seconds(excerpt: Excerpt) -> float:
    return excerpt.end - excerpt.start


def _assemble(
    scenes: Sequence[_Scene],
    codec: str,
    stem: Path,
    on_progress: ProgressCallback,
    effects: SoundEffects,
) -> Path:
    seconds = scenes[-1].at + scenes[-1].seconds
    plans = [scene.plan for scene in scenes if scene.plan]
    out = stem.with_name(stem.name + (".mp4" if plans else ".m4a"))
    sound = soundtrack([scene.excerpt for scene in scenes], effects, on_progress)
    with atomic_output(out) as draft, av.open(url(draft), "w", format="mp4") as container:
        tracks = []
        if plans:
            target = Target(codec, plans[0].shape, plans[0].rate)
            frames = _pictures(scenes, target, draft.parent, on_progress, seconds)
            width, height = target.size
            stream = container.add_mux_stream(codec, width=width, height=height, time_base=TICK)
            depth = _reorder_depth(scenes)
            tracks.append(_picture_packets(frames, stream, depth, target.rate, seconds))
        audio = container.add_stream("aac", rate=sound.format.rate, layout=sound.format.layout)
        tracks.append(_sound_packets(sound, audio))
        for time, packet in heapq.merge(*tracks, key=lambda timed: timed[0]):
            container.mux(packet)
            on_progress(time / seconds)
        container.close()
        if plans and codec == "hevc":
            _tag_as_hvc1(draft)
    return out


def _tag_as_hvc1(path: Path) -> None:
    """Replace the muxer's tag for HEVC, which Apple's players refuse and PyAV cannot set."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        if entry := _HEV1_ENTRY.search(data):
            data[entry.end() - 4 : entry.end()] = b"hvc1"


def _codec(excerpts: Sequence[Excerpt]) -> str:
    """Return HEVC if every excerpt can be copied as HEVC, or else H.264."""
    tracks = [excerpt.index.picture for excerpt in excerpts if excerpt.index.picture]
    is_hevc = all(
        track.codec == "hevc"
        and pictures.is_playable("hevc", next(iter(track.keyframes.values())).shape)
        for track in tracks
    )
    return "hevc" if is_hevc else "h264"


def _plan(
    excerpt: Excerpt, codec: str, one_shape: bool | Shape, exact: tuple[bool, bool] = (False, False)
) -> CutPlan | None:
    if (track := excerpt.index.picture) is None:
        return None
    return pictures.plan(track, excerpt.start, excerpt.end, codec, one_shape, exact)


def _scenes(excerpts: Sequence[Excerpt], plans: Sequence[CutPlan | None]) -> Iterator[_Scene]:
    at = 0.0
    for excerpt, planned in zip(excerpts, plans, strict=True):
        if planned:
            excerpt = replace(excerpt, start=planned.pieces[0].start, end=planned.pieces[-1].end)
        yield _Scene(excerpt, planned, at)
        at += excerpt.end - excerpt.start


def _reorder_depth(scenes: Sequence[_Scene]) -> int:
    depths = [pictures.ENCODER_REORDERING]
    for scene in scenes:
        if scene.plan and (track := scene.excerpt.index.picture):
            copied = (piece for piece in scene.plan.pieces if piece.copied)
            depths += (pictures.reordering(track, piece) for piece in copied)
    return max(depths)


def _pictures(
    scenes: Sequence[_Scene],
    target: Target,
    scratch: Path,
    on_progress: ProgressCallback,
    seconds: float,
) -> Iterator[Picture]:
    def during(start: float, end: float) -> ProgressCallback:
        return part_of(on_progress, start / seconds, end / seconds)

    for scene in scenes:
        index, planned, shift = scene.excerpt.index, scene.plan, scene.at - scene.excerpt.start
        if index.picture is None or planned is None:
            start, end = scene.at, scene.at + scene.seconds
            progress = during(start, end)
            yield from pictures.black(start, end, target, scratch, index.sound.path, progress)
            continue
        target = Target(target.codec, planned.shape, planned.rate)
        for piece in planned.pieces:
            if piece.copied:
                frames = pictures.copied(index.picture, piece)
            else:
                progress = during(piece.start + shift, piece.end + shift)
                frames = pictures.encoded(index.picture, piece, target, scratch, progress)
            for picture in frames:
                data, time = picture.data, picture.time + shift
                if time < TICK and target.codec == "h264" and not piece.copied:
                    # The MP4's header is made from the first packet, and some players look
                    # nowhere else for the parameter sets of the pictures that are copied.
                    sets = next((p.key.parameter_sets for p in planned.pieces if p.copied), ())
                    data = joined(sets) + data
                yield Picture(time, data, picture.is_key)


def _picture_packets(
    frames: Iterator[Picture], stream: Stream, depth: int, rate: Fraction, seconds: float
) -> "Iterator[tuple[float, av.Packet[Any]]]":
    """Yield video packets. Each DTS is the sorted PTS from `depth` packets earlier."""
    step, end = round(1 / rate / TICK), round(seconds / TICK)
    waiting = [-step * n for n in range(depth, 0, -1)]
    for picture in frames:
        packet = av.Packet(picture.data)
        packet.stream, packet.time_base, packet.is_keyframe = stream, TICK, picture.is_key
        packet.pts = pts = round(picture.time * TICK.denominator)
        packet.dts = dts = heapq.heappushpop(waiting, pts)
        packet.duration = max(min(step, end - pts), 1)
        yield dts / TICK.denominator, packet


def _sound_packets(sound: Soundtrack, stream: Stream) -> "Iterator[tuple[float, av.Packet[Any]]]":
    tick = Fraction(1, sound.format.rate)
    for number, data in enumerate(sound.packets, sound.first):
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = stream, tick, True
        packet.pts = packet.dts = number * FRAME_SAMPLES
        packet.duration = FRAME_SAMPLES
        yield number * FRAME_SAMPLES / sound.format.rate, packet
