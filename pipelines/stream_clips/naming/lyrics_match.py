"""Finds a songbook's song in a transcript that is mostly misheard.

The transcript is cut into short passages, and each is looked for in the lyrics. What counts is how
much was found, never how a song ranks among the others, so the songbook's size does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pipelines.stream_clips.naming.phonetics import phonetic
from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry

# In letters. A passage is a sung line or two.
PASSAGE = 40
STEP = 6
# In points of similarity, out of 100.
ABOVE_CHANCE = 14
# More than the line or two that unrelated songs can share.
MIN_LETTERS = 90
MIN_SHARE = 0.3
# Versions of a song that are this near the best one fit equally well.
_TIE_RATIO = 0.9


@dataclass(frozen=True)
class Match:
    """How well an entry fits. `heard` holds the transcript positions that it explains."""

    entry: SongbookEntry
    heard: frozenset[int]
    letters: int
    share: float

    @property
    def is_convincing(self) -> bool:
        return self.letters >= MIN_LETTERS and self.share >= MIN_SHARE


def matches(lines: Sequence[str], songbook: Songbook) -> list[Match]:
    """Match the likeliest entries against the lines, best first."""
    heard = "".join(dict.fromkeys(phonetic(lines)))
    found = (_match(heard, entry) for entry in songbook.candidates(heard))
    return sorted(found, key=lambda match: -match.letters)


def identify_song(lines: Sequence[str], songbook: Songbook) -> list[SongbookEntry]:
    """Return the versions of the one song that the lines are from, or [] for none or several."""
    found = [match for match in matches(lines, songbook) if match.is_convincing]
    if not found:
        return []
    best = found[0]
    # Another version explains the same passages. Another song, as in a medley, explains others.
    if any(len(other.heard - best.heard) * 2 > len(best.heard) for other in found):
        return []
    return [match.entry for match in found if match.letters >= best.letters * _TIE_RATIO]


def _match(heard: str, entry: SongbookEntry) -> Match:
    from rapidfuzz.fuzz import partial_ratio_alignment

    cuts = {at: heard[at : at + PASSAGE] for at in range(0, len(heard) - PASSAGE + 1, STEP)}
    passages = {at: passage for at, passage in cuts.items() if not _is_vocalise(passage)}
    if not passages or len(entry.sound) < PASSAGE:
        return Match(entry, frozenset(), 0, 0)
    cutoff = min(_chance_similarity(list(passages.values()), entry.sound) + ABOVE_CHANCE, 100)
    in_heard: set[int] = set()
    in_lyrics: set[int] = set()
    for start, passage in passages.items():
        if found := partial_ratio_alignment(passage, entry.sound, score_cutoff=cutoff):
            in_heard.update(range(start, start + PASSAGE))
            in_lyrics.update(range(found.dest_start, found.dest_end))
    # The lesser of the two, so that a line which is heard ten times still counts once.
    letters = min(len(in_heard), len(in_lyrics))
    return Match(entry, frozenset(in_heard), letters, letters / min(len(heard), len(entry.sound)))


def _chance_similarity(passages: list[str], lyrics: str) -> float:
    """Return the similarity expected by chance, measured against the scrambled lyrics.

    This differs by language: any two texts in pinyin are more alike than two in English.
    """
    from rapidfuzz.fuzz import partial_ratio

    scrambled = "".join(reversed([lyrics[at : at + 4] for at in range(0, len(lyrics), 4)]))
    return fmean(partial_ratio(passage, scrambled) for passage in passages[::4])


def _is_vocalise(passage: str) -> bool:
    """True for passages such as "la la la" and "oh yeah, oh yeah", which fit every song."""
    return len({passage[at : at + 3] for at in range(len(passage) - 2)}) * 2 < len(passage)
