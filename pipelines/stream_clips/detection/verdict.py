"""Whether a span is really a song, and how sure that is."""

from collections.abc import Sequence

from pipelines.stream_clips.detection.kinds import SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.segmentation import Span
from pipelines.stream_clips.detection.words import lyric_variety
from resources.speech.cues import Cue

# Less than this is humming, a quoted line, or an instrument that sounds like a voice.
_LEAST_SUNG_S = 15
# A karaoke track's backing vocals fill up to a third of it, but with the same few words.
# So a span with less singing than most songs must have a verse in the transcript.
_SHARE_WITHOUT_VERSE = 0.38
_SHARE_WITH_VERSE = 0.2
_VERSE_LETTERS = 120
# Edges that cost this much together halve the confidence.
_DOUBTFUL_EDGES = 14


def is_song(span: Span, kinds: Floats, cues: Sequence[Cue]) -> bool:
    sung = kinds[span.start : span.end, SINGING] > 0.5
    if sung.sum() < _LEAST_SUNG_S:
        return False
    has_verse = lyric_variety(cues, kinds, span.start, span.end) >= _VERSE_LETTERS
    return bool(sung.mean() >= (_SHARE_WITH_VERSE if has_verse else _SHARE_WITHOUT_VERSE))


def confidence_in(span: Span, kinds: Floats) -> float:
    """High for much singing, little talk and clear edges. It ranks, and is not calibrated."""
    singing, talk = kinds[span.start : span.end, [SINGING, TALK]].sum(axis=0)
    enough = 1 - 0.5 ** (singing / _LEAST_SUNG_S)
    edges = 0.5 ** (span.edge_cost / _DOUBTFUL_EDGES)
    return round(float(enough * edges * singing / (singing + talk)), 2)
