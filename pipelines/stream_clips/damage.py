"""Finds songs across a recording's gaps, and marks the songs in which something was lost."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips import recorders
from pipelines.stream_clips.detection import Detection
from pipelines.stream_clips.doubts import Doubt, DoubtCode
from pipelines.stream_clips.songs import LeftOut, StreamSong, Stretch
from resources.clock import clock_time
from resources.media.pcm import Pcm
from resources.media.timeline import Timeline
from resources.speech.cues import SpeechCue
from resources.text import printable

Features = NDArray[np.floating]
_Timed = TypeVar("_Timed", StreamSong, LeftOut, Stretch, SpeechCue)

# A file's name has whole seconds, and is given a moment before its first packet arrives.
_NAME_ERROR_SECONDS = 2.5
# A hole this near a song's edge may hold its start or its end.
_NEAR_MS = 3_000
# A smaller unread share is only an index or a last packet, and gets no warning.
_WARN_SHARE = 0.1
_PLACES_SHOWN = 5


def detect_across_gaps(
    timeline: Timeline,
    audio: Pcm,
    sound: Features,
    cues: Sequence[SpeechCue],
    detect: Callable[[Pcm, Features, Sequence[SpeechCue]], Detection],
) -> Detection:
    """Run `detect` as if the gaps were not there, and return its times on the timeline."""
    gaps = _Gaps([(_ms(gap.start), _ms(gap.end)) for gap in timeline.gaps])
    if gaps.spans:
        path = audio.path.with_name("gapless.pcm")
        short = audio.without(gaps.spans, path)
        middles = range(500, ceil(short.duration_ms / 1000) * 1000, 1000)
        rows = [min(gaps.restored(ms) // 1000, len(sound) - 1) for ms in middles]
        found = detect(short, sound[rows], [_moved(cue, gaps.shortened) for cue in cues])
        path.unlink()
        songs = tuple(_moved_song(song, gaps.restored) for song in found.songs)
        stretches = tuple(_moved(stretch, gaps.restored) for stretch in found.timeline)
        left_out = tuple(_moved(music, gaps.restored) for music in found.left_out)
        found = Detection(songs, stretches, left_out)
    else:
        found = detect(audio, sound, cues)
    return replace(found, songs=tuple(with_damage(found.songs, timeline)))


def with_damage(songs: Sequence[StreamSong], timeline: Timeline) -> Iterator[StreamSong]:
    """Give each song the doubts `hole` and `picture_damaged` where they apply."""
    holes = list(_holes(timeline))
    faults = sorted((_ms(start), _ms(end)) for start, end in timeline.picture_faults())
    for song in songs:
        start_ms, end_ms = song.start_ms, song.end_ms
        lost = [a for a, b in holes if a < end_ms + _NEAR_MS and start_ms - _NEAR_MS < b]
        broken = [a for a, b in faults if a < end_ms and start_ms < b]
        yield song.with_doubts(
            *(
                Doubt(code=code, at_ms=min(max(at_ms, start_ms), end_ms))
                for code, places in ((DoubtCode.HOLE, lost), (DoubtCode.PICTURE_DAMAGED, broken))
                for at_ms in places[:_PLACES_SHOWN]
            )
        )


def notes(timeline: Timeline) -> Iterator[str]:
    """Say what is left out of the recording, and why."""
    for path in timeline.empty_files:
        yield f"{_name(path)} holds no recording, so it is skipped."
    for each in timeline.fragments:
        name = _name(each.path) if len(timeline.fragments) > 1 else "the file"
        if each.repeat_end:
            yield f"The first {each.repeat_end:.0f} s of {name} are a repeat, and are dropped."
        unread = 1 - each.excerpt.index.last_position / each.path.stat().st_size
        if unread > _WARN_SHARE:
            yield f"The last {unread:.0%} of {name} cannot be read, so only the rest is used."
    if gaps := [gap for gap in timeline.gaps if gap.is_skipped]:
        places = [f"{g.end - g.start:.0f} s at {clock_time(_ms(g.start))}" for g in gaps]
        more = ", and more" if len(gaps) > _PLACES_SHOWN else ""
        yield f"Clips leave out the recording's gaps: {', '.join(places[:_PLACES_SHOWN])}{more}."


def _holes(timeline: Timeline) -> Iterator[tuple[int, int]]:
    """Yield the gaps in which sound was lost, and the joints at which the files' names show it."""
    yield from ((_ms(gap.start), _ms(gap.end)) for gap in timeline.gaps if gap.is_lost)
    for before, after in pairwise(timeline.fragments):
        began, resumed = (recorders.describe(each.path).started_at for each in (before, after))
        if began and resumed and not after.repeat_end:
            missing = (resumed - began).total_seconds() - before.excerpt.end
            if missing > _NAME_ERROR_SECONDS:
                yield _ms(after.at), _ms(after.at)


@dataclass(frozen=True)
class _Gaps:
    """Converts times between the timeline and the audio without these spans."""

    spans: Sequence[tuple[int, int]]

    def shortened(self, ms: int) -> int:
        return ms - sum(min(ms, end) - start for start, end in self.spans if start < ms)

    def restored(self, ms: int) -> int:
        for start, end in self.spans:
            ms += end - start if start < ms else 0
        return ms


def _moved(timed: _Timed, move: Callable[[int], int]) -> _Timed:
    return timed.model_copy(update={"start_ms": move(timed.start_ms), "end_ms": move(timed.end_ms)})


def _moved_song(song: StreamSong, move: Callable[[int], int]) -> StreamSong:
    doubts = (d.model_copy(update={"at_ms": d.at_ms and move(d.at_ms)}) for d in song.doubts)
    return _moved(song, move).model_copy(update={"doubts": tuple(doubts)})


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _name(path: Path) -> str:
    return printable(path.name)
