"""Which spans are really songs, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipelines.stream_clips.detection.kinds import SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.segmentation import Span
from pipelines.stream_clips.detection.words import lyric_variety
from resources.speech.cues import Cue

# Less than this is humming, a quoted line, or an instrument that sounds like a voice.
_LEAST_SUNG_S = 15
# A karaoke track's backing vocals fill about a third of it, and most songs are sung for more.
_LEAST_SHARE_BY_SOUND = 0.38
# Backing vocals repeat a few words, and a choir may have none. So where the transcript can be
# trusted a song needs a line, and the share that must be sung falls as that grows to a verse.
_LINE_LETTERS, _VERSE_LETTERS = 30, 120
_LEAST_SHARES = (0.48, 0.2)
# More wordless singing than this is blamed on the transcript, unless most singing has words.
_MOST_WORDLESS_SHARE = 0.1
# Edges that cost this much together halve the confidence.
_DOUBTFUL_EDGES = 14


@dataclass(frozen=True)
class _Candidate:
    span: Span
    sung_s: int
    letters: int

    @property
    def seconds(self) -> int:
        return self.span.end - self.span.start

    def sounds_like_a_song(self) -> bool:
        return self.sung_s >= _LEAST_SHARE_BY_SOUND * self.seconds

    def reads_like_a_song(self) -> bool:
        share = float(np.interp(self.letters, (_LINE_LETTERS, _VERSE_LETTERS), _LEAST_SHARES))
        return self.letters >= _LINE_LETTERS and self.sung_s >= share * self.seconds


def songs_among(spans: Sequence[Span], kinds: Floats, cues: Sequence[Cue]) -> list[Span]:
    candidates = [
        _Candidate(span, sung_s, lyric_variety(cues, kinds, span.start, span.end))
        for span in spans
        if (sung_s := int(np.sum(kinds[span.start : span.end, SINGING] > 0.5))) >= _LEAST_SUNG_S
    ]
    trusted = bool(cues) and not _is_deaf_to_singing(candidates, len(kinds))
    return [
        each.span
        for each in candidates
        if each.reads_like_a_song() or (not trusted and each.sounds_like_a_song())
    ]


def _is_deaf_to_singing(candidates: Sequence[_Candidate], recording_s: int) -> bool:
    """As a transcript is when a weak model, or a filter for speech, has made it."""
    sung = [each for each in candidates if each.sounds_like_a_song()]
    wordless_s = sum(each.seconds for each in sung if each.letters < _LINE_LETTERS)
    worded_s = sum(each.seconds for each in sung) - wordless_s
    return wordless_s > max(worded_s, _MOST_WORDLESS_SHARE * recording_s)


def confidence_in(span: Span, kinds: Floats) -> float:
    """High for much singing, little talk and clear edges. It ranks, and is not calibrated."""
    singing, talk = kinds[span.start : span.end, [SINGING, TALK]].sum(axis=0)
    enough = 1 - 0.5 ** (singing / _LEAST_SUNG_S)
    edges = 0.5 ** (span.edge_cost / _DOUBTFUL_EDGES)
    return round(float(enough * edges * singing / (singing + talk)), 2)
