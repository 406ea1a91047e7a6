"""Index the position and time of every packet in a recording, in one pass with little decoding."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Stream
from av.video.stream import VideoStream

from resources.errors import WorkError
from resources.media import flv
from resources.media.aac import adts_config, packet_seconds
from resources.media.containers import (
    open_container,
    packets_of,
    picture_of,
    sound_of,
    sound_tracks,
)
from resources.media.errors import no_sound, no_such_track, unreadable
from resources.media.nal import Syntax
from resources.media.tracks import Keyframe, PictureTrack, Shape, SoundTrack, Track
from resources.progress import ProgressCallback

JUMP_SECONDS = 1.0
LONGEST_GAP_SECONDS = 600.0
# Tracks whose ends are this close together were interrupted by the same event.
_TOGETHER_SECONDS = 5.0

INDEXING_SHARE = 0.3
_PACKETS_PER_REPORT = 64
# About a second of sound.
_PAUSE_PACKETS = 40
# About ten hours of recordings, in 70 MB.
_CACHED_SOUND_PACKETS = 1_500_000


@dataclass
class PacketRun:
    """Packets of one track with continuous timestamps, starting at packet `first`."""

    track: int
    first: int
    start: float
    end: float
    offset: float = 0.0


def lay_out(runs: Sequence[PacketRun], origin: float) -> None:
    """Set each run's `offset` from its clock to the timeline. Runs come in the file's order.

    A gap is kept, since that time did pass. A clock that goes back, or jumps further than any
    dropout lasts, was reset: what follows is placed directly after what came before.
    """
    outliers = _outliers(runs)
    latest = -origin
    placed: dict[int, PacketRun] = {}
    for run in runs:
        before = placed.get(run.track)
        expected = before.end + before.offset if before else 0.0
        if id(run) in outliers:
            run.offset = expected - run.start
            continue
        ends = [other.end + other.offset for other in placed.values()]
        earliest = expected - JUMP_SECONDS if before else -math.inf
        furthest = max(ends, default=0.0) + LONGEST_GAP_SECONDS
        # Reusing the offset that another track has found keeps the two in sync.
        known = (latest, before.offset if before else -origin)
        if fitting := [offset for offset in known if earliest <= run.start + offset <= furthest]:
            run.offset = min(fitting)
        else:
            near = [end for end in ends if end < expected + _TOGETHER_SECONDS]
            run.offset = latest = max(near, default=expected) - run.start
        placed[run.track] = run


def _outliers(runs: Sequence[PacketRun]) -> set[int]:
    """Return the ids of brief runs of bad timestamps, after which the clock continues as before."""
    tracks = defaultdict(list)
    for run in runs:
        tracks[run.track].append(run)
    return {
        id(run)
        for track in tracks.values()
        for before, run, after in zip(track, track[1:], track[2:], strict=False)
        if run.end - run.start < JUMP_SECONDS and abs(after.start - before.end) < JUMP_SECONDS
    }


@dataclass(frozen=True)
class Index:
    """A file's tracks. `other_codecs` hold the video after a change of codec."""

    sound: SoundTrack
    picture: PictureTrack | None
    other_codecs: tuple[PictureTrack, ...] = ()

    @property
    def pictures(self) -> tuple[PictureTrack, ...]:
        return (self.picture, *self.other_codecs) if self.picture else ()

    @property
    def end(self) -> float:
        return max(self.sound.end, self.picture.end if self.picture else 0)

    @property
    def last_position(self) -> int:
        """The byte at which the last packet that could be read begins."""
        return max(int(each.file_positions.max(initial=0)) for each in (self.sound, *self.pictures))


@dataclass(frozen=True)
class Excerpt:
    index: Index
    start: float
    end: float

    def by_codec(self) -> Iterator["Excerpt"]:
        """Split the excerpt where the video's codec changes."""
        if not self.index.other_codecs:
            yield self
            return
        keys = [(float(t.times[n]), t) for t in self.index.pictures for n in t.keyframes]
        keys.sort(key=lambda key: key[0])
        changes = [next(same) for _, same in groupby(keys, key=lambda key: key[1])]
        edges = [-math.inf, *(time for time, _ in changes[1:]), math.inf]
        for (_, track), since, until in zip(changes, edges, edges[1:], strict=False):
            start, end = max(since, self.start), min(until, self.end)
            if start < end:
                yield Excerpt(Index(self.index.sound, track), start, end)


# The latest indexes, because each step reads the same recording.
_latest: dict[tuple[Path, int, int, int | None], Index] = {}


def index_of(path: Path, on_progress: ProgressCallback, sound_track: int | None = None) -> Index:
    """Index a file. `sound_track` counts from 1, and is by default the one that players choose."""
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    version = (path.absolute(), status.st_size, status.st_mtime_ns, sound_track)
    if index := _latest.get(version):
        return index
    sound, picture = scan(path.absolute(), on_progress, sound_track)
    if sound is None:
        raise no_sound(path)
    index = Index(sound, picture)
    while other := _other_codec(index, lambda _: on_progress(1)):
        first, *others = (_on_clock_of(sound, track) for track in (*index.pictures, other))
        index = Index(sound, first, tuple(others))
    if sum(len(each.sound.times) for each in list(_latest.values())) > _CACHED_SOUND_PACKETS:
        _latest.clear()
    _latest[version] = index
    return index


def _other_codec(index: Index, on_progress: ProgressCallback) -> PictureTrack | None:
    """Find video of a new codec in an FLV file, after a picture that only sound follows."""
    sound, known = index.sound, {track.codec for track in index.pictures}
    for track in index.pictures:
        heard = np.searchsorted(sound.positions, track.file_positions)
        pauses = np.diff(heard, append=len(sound.times))
        # A slide show has a pause after every picture.
        for last in np.flatnonzero(pauses > max(_PAUSE_PACKETS, 2 * np.median(pauses))):
            first_byte = flv.tag_after(sound.path, int(track.file_positions[last]))
            if first_byte is None:
                return None
            if found := _new_picture(sound.path, first_byte, known, on_progress):
                return found
            on_progress(0)
    return None


def _new_picture(
    path: Path, first_byte: int, known: set[str], on_progress: ProgressCallback
) -> PictureTrack | None:
    try:
        container = open_container(path, first_byte)
    except WorkError:  # What follows is damage.
        return None
    with container:
        for video in container.streams.video:
            if video.codec_context and video.codec_context.codec.canonical_name not in known:
                _, track = _scan(container, path, None, video, on_progress)
                return track and replace(track, first_byte=first_byte)
    return None


def _on_clock_of(sound: SoundTrack, track: PictureTrack) -> PictureTrack:
    """Move each picture onto the timeline as the sound packet beside it was moved."""
    following = np.searchsorted(sound.positions, track.file_positions)
    beside = np.clip([following - 1, following], 0, len(sound.times) - 1)
    nearest = np.choose(abs(sound.stamps[beside] - track.stamps).argmin(axis=0), beside)
    times = track.stamps + (sound.times - sound.stamps)[nearest]
    return replace(track, times=times, end=float(times.max() + track.end - track.times.max()))


def _chosen_sound(container: InputContainer, path: Path, number: int | None) -> AudioStream | None:
    if number is None:
        return sound_of(container)
    if number > len(tracks := sound_tracks(container)):
        raise no_such_track(path, number, len(tracks))
    return tracks[number - 1]


def scan(
    path: Path, on_progress: ProgressCallback, sound_track: int | None = None
) -> tuple[SoundTrack | None, PictureTrack | None]:
    with open_container(path) as container:
        audio = _chosen_sound(container, path, sound_track)
        return _scan(container, path, audio, picture_of(container), on_progress)


def _scan(
    container: InputContainer,
    path: Path,
    audio: AudioStream | None,
    video: VideoStream | None,
    on_progress: ProgressCallback,
) -> tuple[SoundTrack | None, PictureTrack | None]:
    runs: list[PacketRun] = []
    sound = _SoundScan(audio, runs) if audio else None
    picture = _PictureScan(video, runs) if video else None
    scans = {each.stream.index: each for each in (sound, picture) if each}
    size = container.size or 1
    packets = packets_of(container, path, *(each.stream for each in scans.values()))
    for count, packet in enumerate(packets if scans else ()):
        each = scans[packet.stream_index]
        each.add(packet)
        if count % _PACKETS_PER_REPORT == 0:
            on_progress(min(each.positions[-1] / size, 1))
    start = container.start_time
    first = min((run.start for run in runs), default=0)
    lay_out(runs, first if start is None else start / av.time_base)
    return sound.track(path) if sound else None, picture.track(path) if picture else None


class _Scan:
    def __init__(self, stream: Stream, runs: list[PacketRun]) -> None:
        self.stream = stream
        self.positions = array("q")
        self._stamps = array("d")
        self._tick = float(stream.time_base or 0)
        self._runs = runs
        self._run: PacketRun | None = None
        self._length = 0.0

    def add(self, packet: "av.Packet[Any]") -> None:
        number, run = len(self._stamps), self._run
        self._inspect(number, packet)
        pts, dts, length = self._timing(packet)
        position = packet.pos
        stamp = pts * self._tick if pts is not None else run.end if run else 0.0
        # Decoding times run evenly, where presentation times go back and forth.
        clock = dts * self._tick if dts is not None else run.end if run else stamp
        if run is None or abs(clock - run.end) > JUMP_SECONDS:
            run = self._run = PacketRun(self.stream.index, number, clock, clock)
            self._runs.append(run)
        # In MP4, the packet before a gap claims to last all through it.
        if 0 < length <= JUMP_SECONDS:
            self._length = length
        # An MKV has no decoding times for its first pictures. They must not move the clock.
        if dts is not None or pts is None:
            run.end = clock + self._length
        if position is None:
            position = self.positions[-1] if number else 0
        self.positions.append(position)
        self._stamps.append(stamp)

    def _timing(self, packet: "av.Packet[Any]") -> tuple[int | None, int | None, float]:
        """Return the packet's PTS and DTS, if any, and its length in seconds."""
        return packet.pts, packet.dts, (packet.duration or 0) * self._tick

    def _inspect(self, number: int, packet: "av.Packet[Any]") -> None:
        raise NotImplementedError

    def _track(self, path: Path) -> Track:
        runs = [run for run in self._runs if run.track == self.stream.index]
        stamps = np.asarray(self._stamps)
        counts = np.diff([*(run.first for run in runs), len(stamps)])
        times = stamps + np.repeat([run.offset for run in runs], counts)
        codec = self.stream.codec_context.codec.canonical_name
        end = float(times.max()) + self._length
        return Track(path, self.stream.index, codec, np.asarray(self.positions), stamps, times, end)


class _SoundScan(_Scan):
    def __init__(self, stream: AudioStream, runs: list[PacketRun]) -> None:
        super().__init__(stream, runs)
        self._config = stream.codec_context.extradata or b""
        self._configs = {0: self._config}
        self._is_aac = stream.codec_context.name == "aac"
        self._has_adts = self._is_aac and not self._config

    def _inspect(self, number: int, packet: "av.Packet[Any]") -> None:
        config = adts_config(memoryview(packet)) if self._has_adts else _new_header(packet)
        if config and config != self._config:
            self._config = self._configs[number] = config

    def _timing(self, packet: "av.Packet[Any]") -> tuple[int | None, int | None, float]:
        if self._has_adts and (length := packet_seconds(self._config)):
            # A TS stamps only the first of a bundle of packets. The demuxer guesses the rest
            # from the first sample rate that it saw, which may have changed since.
            return (None, None, length) if packet.pos is None else (packet.pts, packet.dts, length)
        return super()._timing(packet)

    def track(self, path: Path) -> SoundTrack | None:
        if not self.positions:
            return None
        is_plain = self._is_aac and self.stream.codec_context.profile == "LC"
        return SoundTrack(**vars(self._track(path)), configs=self._configs, is_plain_aac=is_plain)


class _PictureScan(_Scan):
    def __init__(self, stream: VideoStream, runs: list[PacketRun]) -> None:
        super().__init__(stream, runs)
        self._decoder = stream.codec_context
        header = self._decoder.extradata or b""
        self._syntax = syntax = Syntax.of(self._decoder.name, header)
        self._sets = syntax.updated((), syntax.header_units(header)) if syntax else ()
        self._shapes: dict[tuple[bytes, ...], Shape] = {}
        self._keyframes: dict[int, Keyframe] = {}
        self._damaged: set[int] = set()

    def _inspect(self, number: int, packet: "av.Packet[Any]") -> None:
        syntax = self._syntax
        if packet.is_corrupt or (syntax and not syntax.is_whole(memoryview(packet))):
            self._damaged.add(number)
        if syntax and (header := _new_header(packet)):
            self._sets = syntax.updated(self._sets, syntax.header_units(header))
        if not packet.is_keyframe:
            return
        is_entry = False
        if syntax:
            units = syntax.units(memoryview(packet))
            self._sets, is_entry = syntax.updated(self._sets, units), syntax.is_entry(units)
        if shape := self._shapes.get(self._sets) or self._decoded_shape(packet):
            self._shapes[self._sets] = shape
            self._keyframes[number] = Keyframe(number, shape, self._sets, is_entry)
        else:
            self._damaged.add(number)

    def _decoded_shape(self, packet: "av.Packet[Any]") -> Shape | None:
        self._decoder.flush_buffers()
        if packet.is_discard:  # Before an MP4's edit list begins. It would give no frame.
            packet = av.Packet(bytes(packet))
        with suppress(av.FFmpegError):
            for frame in self._decoder.decode(packet) + self._decoder.decode(None):
                aspect = self._decoder.sample_aspect_ratio or Fraction(1)
                return Shape(frame.width, frame.height, frame.format.name, aspect, frame.rotation)
        return None

    def track(self, path: Path) -> PictureTrack | None:
        if not self._keyframes:
            return None
        return PictureTrack(
            **vars(self._track(path)),
            syntax=self._syntax,
            keyframes=self._keyframes,
            damaged=frozenset(self._damaged),
        )


def _new_header(packet: "av.Packet[Any]") -> bytes | None:
    has_one = packet.has_sidedata("new_extradata")
    return bytes(packet.get_sidedata("new_extradata")) if has_one else None
