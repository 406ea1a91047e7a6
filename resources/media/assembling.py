"""Write excerpts of recordings in sequence as an MP4 with continuous timestamps."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.stream import Stream

from resources.media.aac import FRAME_SAMPLES
from resources.media.atomic_write import atomic_output
from resources.media.ffmpeg import url
from resources.media.index import Index, index_of
from resources.media.nal import joined
from resources.media.pacing import throttled
from resources.media.pictures import (
    ENCODER_REORDERING,
    TICK,
    Picture,
    Target,
    black,
    copied,
    encoded,
)
from resources.media.planning import CutPlan, is_playable, plan, reordering
from resources.media.soundtrack import Passage, Soundtrack, soundtrack
from resources.progress import ProgressCallback, part_of

INDEXING_SHARE = 0.3


@dataclass(frozen=True)
class Excerpt:
    index: Index
    start: float
    end: float


@dataclass(frozen=True)
class _Scene:
    """An excerpt snapped to frame boundaries, and its start time in the new file."""

    excerpt: Excerpt
    plan: CutPlan | None
    at: float

    @property
    def seconds(self) -> float:
        return self.excerpt.end - self.excerpt.start


def concatenate(paths: Sequence[Path], stem: Path, on_progress: ProgressCallback) -> Path:
    """Join whole files. Each keeps its resolution, so that none has to be re-encoded."""
    on_progress = throttled(on_progress)
    share = INDEXING_SHARE / len(paths)
    indexes = [
        index_of(p, part_of(on_progress, n * share, (n + 1) * share)) for n, p in enumerate(paths)
    ]
    excerpts = [Excerpt(index, 0, index.end) for index in indexes]
    return assemble(excerpts, stem, part_of(on_progress, INDEXING_SHARE, 1), one_shape=False)


def concatenated_offsets(excerpts: Sequence[Excerpt]) -> list[tuple[float, Excerpt]]:
    """Return each excerpt's start in the output of `concatenate`, and the part used."""
    return [(each.at, each.excerpt) for each in _scenes(excerpts, _codec(excerpts), False)]


def assemble(
    excerpts: Sequence[Excerpt], stem: Path, on_progress: ProgressCallback, *, one_shape: bool
) -> Path:
    codec = _codec(excerpts)
    scenes = list(_scenes(excerpts, codec, one_shape))
    seconds = scenes[-1].at + scenes[-1].seconds
    plans = [scene.plan for scene in scenes if scene.plan]
    out = stem.with_name(stem.name + (".mp4" if plans else ".m4a"))
    sound = soundtrack(
        [Passage(s.excerpt.index.sound, s.excerpt.start, s.excerpt.end) for s in scenes]
    )
    with atomic_output(out) as draft, av.open(url(draft), "w", format="mp4") as container:
        tracks = []
        if plans:
            target = Target(codec, plans[0].main.shape, plans[0].rate)
            pictures = _pictures(scenes, target, draft.parent, on_progress, seconds)
            width, height = target.size
            stream = container.add_mux_stream(codec, width=width, height=height, time_base=TICK)
            tracks.append(
                _picture_packets(pictures, stream, _reorder_depth(scenes), target.rate, seconds)
            )
        audio = container.add_stream("aac", rate=sound.format.rate, layout=sound.format.layout)
        tracks.append(_sound_packets(sound, audio))
        for time, packet in heapq.merge(*tracks, key=lambda timed: timed[0]):
            container.mux(packet)
            on_progress(time / seconds)
    return out


def _codec(excerpts: Sequence[Excerpt]) -> str:
    """Return HEVC if every excerpt can be copied as HEVC, or else H.264."""
    tracks = [excerpt.index.picture for excerpt in excerpts if excerpt.index.picture]
    is_hevc = all(
        track.codec == "hevc" and is_playable("hevc", next(iter(track.keyframes.values())).shape)
        for track in tracks
    )
    return "hevc" if is_hevc else "h264"


def _scenes(excerpts: Sequence[Excerpt], codec: str, one_shape: bool) -> Iterator[_Scene]:
    at = 0.0
    for excerpt in excerpts:
        planned = None
        if track := excerpt.index.picture:
            planned = plan(track, excerpt.start, excerpt.end, codec, one_shape)
            excerpt = replace(excerpt, start=planned.pieces[0].start, end=planned.pieces[-1].end)
        yield _Scene(excerpt, planned, at)
        at += excerpt.end - excerpt.start


def _reorder_depth(scenes: Sequence[_Scene]) -> int:
    depths = [ENCODER_REORDERING]
    for scene in scenes:
        if scene.plan and (track := scene.excerpt.index.picture):
            depths += (reordering(track, piece) for piece in scene.plan.pieces if piece.copied)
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
            yield from black(start, end, target, scratch, index.sound.path, during(start, end))
            continue
        target = Target(target.codec, planned.main.shape, planned.rate)
        for piece in planned.pieces:
            if piece.copied:
                pictures = copied(index.picture, piece)
            else:
                progress = during(piece.start + shift, piece.end + shift)
                pictures = encoded(index.picture, piece, target, scratch, progress)
            for picture in pictures:
                data, time = picture.data, picture.time + shift
                if time < TICK and target.codec == "h264" and not piece.copied:
                    # The MP4's header is made from the first packet, and some players look
                    # nowhere else for the parameter sets of the pictures that are copied.
                    data = _copied_sets(planned) + data
                yield Picture(time, data, picture.is_key)


def _copied_sets(planned: CutPlan) -> bytes:
    return joined(next((p.key.parameter_sets for p in planned.pieces if p.copied), ()))


def _picture_packets(
    pictures: Iterator[Picture], stream: Stream, depth: int, rate: Fraction, seconds: float
) -> "Iterator[tuple[float, av.Packet[Any]]]":
    """Yield video packets. Each DTS is the sorted PTS from `depth` packets earlier."""
    step, end = round(1 / rate / TICK), round(seconds / TICK)
    waiting = [-step * n for n in range(depth, 0, -1)]
    for picture in pictures:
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
