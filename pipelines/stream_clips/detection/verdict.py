"""Whether a span is really a song, and how sure that is."""

from collections.abc import Sequence

import numpy as np

from pipelines.stream_clips.detection.kinds import SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.segmentation import Span
from pipelines.stream_clips.detection.words import lyric_variety
from resources.speech.cues import Cue

# Less than this is humming, a quoted line, or an instrument that sounds like a voice.
_LEAST_SUNG_S = 15
# A karaoke track's backing vocals fill up to a third of it, but with the same few words.
# So the share that must be sung falls as the transcript grows from one line to a verse.
_LYRIC_LETTERS = (30, 120)
_LEAST_SHARES = (0.48, 0.2)
_LEAST_SHARE_WITHOUT_TRANSCRIPT = 0.38
# Edges that cost this much together halve the confidence.
_DOUBTFUL_EDGES = 14


def is_song(span: Span, kinds: Floats, cues: Sequence[Cue]) -> bool:
    sung = kinds[span.start : span.end, SINGING] > 0.5
    letters = lyric_variety(cues, kinds, span.start, span.end)
    least_share = (
        np.interp(letters, _LYRIC_LETTERS, _LEAST_SHARES)
        if cues
        else _LEAST_SHARE_WITHOUT_TRANSCRIPT
    )
    return bool(sung.sum() >= _LEAST_SUNG_S and sung.mean() >= least_share)


def confidence_in(span: Span, kinds: Floats) -> float:
    """High for much singing, little talk and clear edges. It ranks, and is not calibrated."""
    singing, talk = kinds[span.start : span.end, [SINGING, TALK]].sum(axis=0)
    enough = 1 - 0.5 ** (singing / _LEAST_SUNG_S)
    edges = 0.5 ** (span.edge_cost / _DOUBTFUL_EDGES)
    return round(float(enough * edges * singing / (singing + talk)), 2)
