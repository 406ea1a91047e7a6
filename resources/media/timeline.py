"""Places a recording's fragments on one timeline, without copying them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from resources.errors import WorkError
from resources.media import pictures
from resources.media.containers import Recording, probe
from resources.media.damage import Gap, gaps_in, picture_faults, repeated_packets
from resources.media.index import Excerpt, Index, index_of
from resources.progress import ProgressCallback, ignore_progress, part_of, throttled

# A recorder that loses its connection at once leaves headers, and at most one picture.
_EMPTY_FRAGMENT_BYTES = 256 * 1024
# At a fragment's ends, the sound and the picture are up to this far apart.
_RAGGED_SECONDS = 1.0
_SHORTEST_SECONDS = 0.05


@dataclass(frozen=True)
class Fragment:
    """The part of one file that is used, and where it starts on the timeline.

    The file's sound repeats the end of the fragment before it up to the time `repeat_end`.
    """

    at: float
    excerpt: Excerpt
    repeat_end: float = 0.0

    @property
    def path(self) -> Path:
        return self.excerpt.index.sound.path

    @property
    def zero(self) -> float:
        """The place on the timeline of the file's time 0."""
        return self.at - self.excerpt.start

    @property
    def end(self) -> float:
        return self.zero + self.excerpt.end


@dataclass(frozen=True)
class Timeline:
    """A recording in seconds. A gap in a file's clock keeps its length here, but not in a clip."""

    fragments: Sequence[Fragment]
    empty_files: Sequence[Path] = ()

    @classmethod
    def of(
        cls,
        paths: Sequence[Path],
        on_progress: ProgressCallback = ignore_progress,
        *,
        sound_track: int | None = None,
        known_ms: int | None = None,
    ) -> Self:
        """Index the files, which reads each of them once.

        `known_ms` is the length that was stored with times on this timeline. Those from earlier
        releases include what a fragment repeats, and so their timeline keeps it.
        """
        on_progress = throttled(on_progress)
        used = [path for path in paths if not _is_empty(path)] or paths[:1]
        indexes = [
            index_of(path, part_of(on_progress, n / len(used), (n + 1) / len(used)), sound_track)
            for n, path in enumerate(probe(path).path for path in used)
        ]
        empty = [path for path in paths if path not in used]
        if len(indexes) == 1:
            return cls([Fragment(0, Excerpt(indexes[0], 0, indexes[0].end))], empty)
        whole = list(_in_a_row(indexes))
        layouts = (list(_without_repeats(whole)), whole)
        return cls(min(layouts, key=lambda row: abs(row[-1].end - (known_ms or 0) / 1000)), empty)

    @property
    def end(self) -> float:
        return self.fragments[-1].end

    @cached_property
    def gaps(self) -> list[Gap]:
        """The times within files that have no sound."""
        return [
            replace(gap, start=each.zero + gap.start, end=each.zero + gap.end)
            for each in self.fragments
            for gap in gaps_in(each.excerpt.index)
            if gap.start > each.repeat_end
        ]

    def picture_faults(self) -> Iterator[tuple[float, float]]:
        """Yield the start and end of each time that has sound, but a damaged picture or none."""
        if any(each.excerpt.index.picture for each in self.fragments):
            for zero, run in self._runs:
                yield from ((zero + start, zero + end) for start, end in picture_faults(run))

    def excerpts(self, start: float, end: float) -> list[Excerpt]:
        """Return what was recorded between these times, without gaps and repeats."""
        inside = (
            Excerpt(run.index, max(start - zero, run.start), min(end - zero, run.end))
            for zero, run in self._runs
        )
        sections = (section for excerpt in inside for section in excerpt.by_codec())
        return [each for each in sections if each.end - each.start > _SHORTEST_SECONDS]

    @cached_property
    def _runs(self) -> list[tuple[float, Excerpt]]:
        """Each unbroken stretch, after its file's `zero`. The sound decides where two meet."""
        runs = []
        for each in self.fragments:
            index, start, end = each.excerpt.index, each.excerpt.start, each.excerpt.end
            first = max(float(index.sound.times[0]), 0)
            if each is not self.fragments[0] and first < _RAGGED_SECONDS:
                start = first
            if each is not self.fragments[-1] and end - index.sound.end < _RAGGED_SECONDS:
                end = index.sound.end
            start = each.repeat_end or start
            for gap in self.gaps:
                if gap.is_skipped and each.zero + start < gap.start < each.end:
                    runs.append((each.zero, Excerpt(index, start, gap.start - each.zero)))
                    start = gap.end - each.zero
            runs.append((each.zero, Excerpt(index, start, end)))
        return runs


def timeline_of(recording: Recording | Timeline, on_progress: ProgressCallback) -> Timeline:
    """Return the timeline, or that of one file with its default sound track."""
    return (
        Timeline.of([recording.path], on_progress)
        if isinstance(recording, Recording)
        else recording
    )


def _is_empty(path: Path) -> bool:
    try:
        probe(path)
    except WorkError as error:
        has_no_media = error.reason in ("corrupt_recording", "no_sound")
        return has_no_media and path.stat().st_size < _EMPTY_FRAGMENT_BYTES
    return False


def _in_a_row(indexes: Sequence[Index]) -> Iterator[Fragment]:
    """Place whole files one after another, each from and to a frame's edge."""
    at = 0.0
    for before, index in zip([None, *indexes], indexes, strict=False):
        start, end = 0.0, index.end
        if track := index.picture:
            pieces = pictures.plan(track, start, end, track.codec, one_shape=False).pieces
            start, end = pieces[0].start, pieces[-1].end
        count = repeated_packets(before, index) if before else 0
        repeat_end = float([*index.sound.times[count : count + 1], end][0]) if count else 0.0
        yield Fragment(at, Excerpt(index, start, end), repeat_end)
        at += end - start


def _without_repeats(fragments: Sequence[Fragment]) -> Iterator[Fragment]:
    dropped = 0.0
    for each in fragments:
        excerpt = replace(each.excerpt, start=each.repeat_end or each.excerpt.start)
        yield replace(each, at=each.at - dropped, excerpt=excerpt)
        dropped += excerpt.start - each.excerpt.start
