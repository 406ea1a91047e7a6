"""Apply a person's reading to a word or to a whole line. No dictionary may overrule it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from pipelines.song_analysis.readings.chinese import pinyin
from pipelines.song_analysis.readings.editing import reread
from pipelines.song_analysis.readings.japanese import furigana, kana
from pipelines.song_analysis.readings.overlay import lay_over
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana, primary
from pipelines.song_analysis.result import Word
from resources.errors import Refused
from resources.lyric_files.lyrics import WrittenReading

_MOST_WAYS = 48
_WAYS_PER_LINE = 2000  # the search narrows on a very long line, to stay quick
_MOST_CHANGE = 30  # how much longer or shorter a word's reading may become
_MISFIT = 4.0


def with_reading(
    words: Sequence[Word], language: str, reading: str, word: str | None = None
) -> tuple[Word, ...]:
    """The words with `reading` set for each occurrence of `word`, or else for the whole line."""
    if not any(map(str.isalnum, reading)):
        raise Refused("The reading is empty. Give it in kana, pinyin or Latin letters.")
    language = primary(language)
    text = "".join(piece.surface for piece in words)
    spans = [] if word is None else _occurrences(words, text, word)
    if language == "ja" and has_han(word or text) and not has_kana(reading):
        raise Refused(f"Give the reading of '{word or text}' in kana. The romaji follows from it.")
    if word is None:
        return _for_line(words, text, language, reading)
    given = [WrittenReading(start=start, end=end, reading=reading) for start, end in spans]
    return tuple(lay_over(words, language, given, "person"))


def _occurrences(words: Sequence[Word], text: str, word: str) -> list[tuple[int, int]]:
    found = [match.span() for match in re.finditer(re.escape(word), text)] if word.strip() else []
    if not found:
        listed = ", ".join(piece.surface for piece in words if piece.is_lexical)
        raise Refused(f"'{word}' is not in the line '{text}'. Its words are: {listed}.")
    # 日 means the word 日 where the line has one, and not also the end of 明日.
    edges = {0, *accumulate(len(piece.surface) for piece in words)}
    return [span for span in found if edges.issuperset(span)] or found


@dataclass(frozen=True, slots=True)
class _Typed:
    """A reading cut into the units that words share out: syllables of pinyin, or else letters."""

    units: list[str]
    spaces: frozenset[int]
    separator: str

    @classmethod
    def of(cls, reading: str, *, in_syllables: bool) -> "_Typed":
        tokens = re.findall(r"[^\W_]+(?:[-'’:][^\W_]+)*", kana.full_width(reading))
        if in_syllables:
            units = [unit for token in tokens for unit in _syllables(token)]
            return cls(units, frozenset(), " ")
        return cls(list("".join(tokens)), frozenset(accumulate(map(len, tokens))), "")

    def text(self, start: int, end: int) -> str:
        return self.separator.join(self.units[start:end])


def _syllables(token: str) -> list[str]:
    """English stays whole, though "love" could be spelled in pinyin syllables."""
    said = pinyin.syllables(token)
    is_pinyin = said and (any(map(pinyin.tone, said)) or "v" not in token.lower())
    return said if said and is_pinyin else [token]


def _for_line(words: Sequence[Word], text: str, language: str, reading: str) -> tuple[Word, ...]:
    in_syllables = bool(has_han(text)) and language not in ("ja", "ko") and not has_kana(reading)
    typed = _Typed.of(reading, in_syllables=in_syllables)
    lexical = [word for word in words if word.is_lexical]
    edges = _shared_out(lexical, typed)
    if edges is None:
        raise Refused(
            f"The reading '{reading}' does not fit the line '{text}'. "
            "Give the reading of the whole line, or name the one word to correct."
        )
    shares = map(typed.text, edges, edges[1:])
    return tuple(_corrected(word, next(shares)) if word.is_lexical else word for word in words)


def _corrected(word: Word, reading: str) -> Word:
    is_as_spelled = _comparable(reading) in ("", _comparable(word.surface))
    return word if is_as_spelled else reread(word, reading, "person")


def _shared_out(words: Sequence[Word], typed: _Typed) -> tuple[int, ...] | None:
    """Where each word's share of the reading starts and ends, changing as little as possible."""
    ways: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, (0,))}
    width = min(_MOST_WAYS, 2 + _WAYS_PER_LINE // max(len(words), 1))
    for word in words:
        current = _Typed.of(word.reading or word.surface, in_syllables=bool(typed.separator))
        lengths = _lengths(word, len(current.units), typed)
        onward: dict[int, tuple[float, tuple[int, ...]]] = {}
        for start, (so_far, edges) in ways.items():
            for end in (start + n for n in lengths if start + n <= len(typed.units)):
                cost = so_far + _cost(word, current.units, typed, start, end)
                if end not in onward or cost < onward[end][0]:
                    onward[end] = (cost, (*edges, end))
        ways = dict(sorted(onward.items(), key=lambda way: way[1][0])[:width])
    return ways[len(typed.units)][1] if len(typed.units) in ways else None


def _lengths(word: Word, current: int, typed: _Typed) -> range:
    """How many units a word may take. One in Latin letters may be left out of the reading."""
    if typed.separator and all(map(has_han, word.surface)):
        return range(len(word.surface), len(word.surface) + 1)
    least = max(1 if word.reading or has_han(word.surface) else 0, current - _MOST_CHANGE)
    return range(least, current + min(5 * len(word.surface) + 5, _MOST_CHANGE))


def _cost(word: Word, current: Sequence[str], typed: _Typed, start: int, end: int) -> float:
    share = _comparable(typed.text(start, end))
    was = _comparable("".join(current))
    if share == was:
        return 0.0
    if not share or share in map(_comparable, word.candidates):
        return 0.2
    cost = 1.0 + sum(space in typed.spaces for space in range(start + 1, end))
    cost += 0.1 * (
        abs(end - start - len(current)) + (share[0] != was[:1]) + (share[-1] != was[-1:])
    )
    if has_kana(share) and not has_hangul(word.surface):
        cost += _MISFIT * (furigana.place(word.surface, share) is None)
        cost += _MISFIT * (share[0] in "っんーぁぃぅぇぉゃゅょ")
    return cost


def _comparable(reading: str) -> str:
    return "".join(filter(str.isalnum, kana.hiragana(reading).casefold()))
