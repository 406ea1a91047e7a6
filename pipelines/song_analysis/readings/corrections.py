"""Apply a person's reading to a word or to a whole line. No dictionary may overrule it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from pipelines.song_analysis.readings.chinese import pinyin
from pipelines.song_analysis.readings.editing import merged, reread, tidied
from pipelines.song_analysis.readings.japanese import furigana, kana
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana, primary
from pipelines.song_analysis.readings.spans import Spans
from pipelines.song_analysis.result import Word
from resources.errors import Refused

_MOST_WAYS = 48
_MISFIT = 4.0


def with_reading(
    words: Sequence[Word], language: str, reading: str, word: str | None = None
) -> tuple[Word, ...]:
    """The words with `reading` set for each occurrence of `word`, or else for the whole line."""
    if not any(map(str.isalnum, reading)):
        raise Refused("The reading is empty. Give it in kana, pinyin or Latin letters.")
    if word is None:
        return _for_line(words, primary(language), reading)
    return _for_word(words, primary(language), reading, word)


def _for_word(words: Sequence[Word], language: str, reading: str, word: str) -> tuple[Word, ...]:
    line = Spans(words, language)
    text = "".join(piece.surface for piece in words)
    found = [match.span() for match in re.finditer(re.escape(word), text)] if word.strip() else []
    if not found:
        listed = ", ".join(piece.surface for piece in words if piece.is_lexical)
        raise Refused(f"'{word}' is not in the line '{text}'. Its words are: {listed}.")
    # 日 means the word 日 where the line has one, and not also the end of 明日.
    whole = [span for span in found if set(span) <= set(line.edges)]
    reading = tidied(word, reading, language)
    for start, end in whole or found:
        first = max(index for index, edge in enumerate(line.edges) if edge <= start)
        last = next(index for index, edge in enumerate(line.edges) if edge >= end)
        parts = [
            *line.between(line.edges[first], start),
            reread(line.as_one(start, end), reading, "person"),
            *line.between(end, line.edges[last]),
        ]
        touched = line.words[first:last]
        meaning = "; ".join(filter(None, (piece.meaning for piece in touched))) or None
        corrected = reread(merged(touched), merged(parts).reading or reading, "person")
        corrected = corrected.model_copy(update={"meaning": meaning})
        line = Spans([*line.words[:first], corrected, *line.words[last:]], language)
    return tuple(line.words)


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


def _for_line(words: Sequence[Word], language: str, reading: str) -> tuple[Word, ...]:
    text = "".join(word.surface for word in words)
    if language == "ja" and has_han(text) and not has_kana(reading):
        raise Refused(f"Give the reading of '{text}' in kana. The romaji follows from it.")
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
    if _comparable(reading) != _comparable(word.surface):
        return reread(word, reading, "person")
    return word if has_han(word.surface) or not word.reading else reread(word, reading, "person")


def _shared_out(words: Sequence[Word], typed: _Typed) -> tuple[int, ...] | None:
    """Where each word's share of the reading starts and ends, changing as little as possible."""
    ways: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, (0,))}
    for word in words:
        current = _Typed.of(word.reading or word.surface, in_syllables=bool(typed.separator))
        longest = max(len(current.units), 5 * len(word.surface)) + 4
        onward: dict[int, tuple[float, tuple[int, ...]]] = {}
        for start, (so_far, edges) in ways.items():
            for end in range(start + 1, min(start + longest, len(typed.units)) + 1):
                cost = so_far + _cost(word, current.units, typed, start, end)
                if end not in onward or cost < onward[end][0]:
                    onward[end] = (cost, (*edges, end))
        ways = dict(sorted(onward.items(), key=lambda way: way[1][0])[:_MOST_WAYS])
    return ways[len(typed.units)][1] if len(typed.units) in ways else None


def _cost(word: Word, current: Sequence[str], typed: _Typed, start: int, end: int) -> float:
    share = _comparable(typed.text(start, end))
    was = _comparable("".join(current))
    if share == was:
        return 0.0
    if share in map(_comparable, word.candidates):
        return 0.2
    cost = 1.0 + sum(space in typed.spaces for space in range(start + 1, end))
    cost += abs(end - start - len(current)) * (_MISFIT if typed.separator else 0.1)
    cost += 0.1 * (share[:1] != was[:1]) + 0.1 * (share[-1:] != was[-1:])
    if has_kana(share) and not has_hangul(word.surface):
        cost += _MISFIT * (furigana.place(word.surface, share) is None)
        cost += _MISFIT * (share[0] in "っんーぁぃぅぇぉゃゅょ")
    return cost


def _comparable(reading: str) -> str:
    return "".join(filter(str.isalnum, kana.hiragana(reading).casefold()))
