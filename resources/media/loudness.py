"""Brings a clip's sound to a loudness, as EBU R128 measures it, and fades it in and out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import av

from resources.progress import ProgressCallback

Frames = Iterable[av.AudioFrame]

# What the meter reports for silence.
_SILENT_LUFS = -70
_CLOSE_ENOUGH_LU = 0.2
_MOST_MEASUREMENTS = 5
# -2 dBFS, which leaves room for the peaks that AAC adds.
_LIMITER = "alimiter=limit=0.79:level=false:latency=true"


@dataclass(frozen=True)
class SoundEffects:
    """`loudness` is in LUFS and `fade` in seconds. Zero leaves the sound as it is."""

    loudness: float = 0
    fade: float = 0

    def apply(
        self, source: Callable[[], Frames], seconds: float, on_progress: ProgressCallback
    ) -> Frames:
        """Return the changed sound. `source` gives the same frames each time it is called."""
        fade = min(self.fade, seconds / 2)
        fades = (
            [f"afade=t=in:d={fade}", f"afade=t=out:st={seconds - fade}:d={fade}"] if fade else []
        )
        filters, gain = fades, 0.0
        # One gain for all of the song keeps its dynamics. The limiter takes some of it back.
        for _ in range(_MOST_MEASUREMENTS if self.loudness else 0):
            measured = _measure(_filtered(source(), [*filters, "ebur128=metadata=1"]), on_progress)
            if measured <= _SILENT_LUFS or abs(self.loudness - measured) < _CLOSE_ENOUGH_LU:
                break
            gain += self.loudness - measured
            filters = ["aformat=dbl", f"volume={gain}dB:precision=double", _LIMITER, *fades]
        return _filtered(source(), filters) if filters else source()


NO_EFFECTS = SoundEffects()


def _measure(metered: Frames, on_progress: ProgressCallback) -> float:
    loudness = float(_SILENT_LUFS)
    for frame in metered:
        loudness = float(frame.metadata.get("lavfi.r128.I", loudness))
        on_progress(0)
    return loudness


def _filtered(frames: Frames, filters: Sequence[str]) -> Iterator[av.AudioFrame]:
    graph, done = None, 0
    for frame in frames:
        graph = graph or _graph(frame, filters)
        frame.pts, frame.time_base = done, Fraction(1, frame.sample_rate)
        done += frame.samples
        yield from _passed(graph, frame)
    if graph:
        yield from _passed(graph, None)


def _graph(like: av.AudioFrame, filters: Sequence[str]) -> av.filter.Graph:
    graph, rate = av.filter.Graph(), like.sample_rate
    source = graph.add_abuffer(
        sample_rate=rate,
        format=like.format.name,
        layout=like.layout.name,
        time_base=Fraction(1, rate),
    )
    nodes = (graph.add(*each.split("=", 1)) for each in [*filters, f"aformat=fltp:{rate}"])
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
    return graph


def _passed(graph: av.filter.Graph, frame: av.AudioFrame | None) -> Iterator[av.AudioFrame]:
    graph.push(frame)
    while True:
        try:
            made = graph.pull()
        except (av.BlockingIOError, av.EOFError):
            return
        assert isinstance(made, av.AudioFrame)
        yield made
