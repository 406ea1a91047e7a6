"""The Sudachi dictionary: the morphemes of a text, and the entries for a spelling."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pipelines.song_analysis.readings.dictionaries import once
from pipelines.song_analysis.readings.japanese.kana import hiragana, is_hiragana

_MAX_TEXT_LENGTH = 1000  # Sudachi refuses more than 49,149 bytes, and normalising can swell a text
_lock = threading.Lock()  # a tokenizer raises if two threads enter it


@dataclass(frozen=True, slots=True)
class Morpheme:
    """`reading` is hiragana, or None for unknown kanji. `tags` is the UniDic part of speech.

    `is_settled` means that a context rule chose the reading.
    """

    surface: str
    base: str
    reading: str | None
    tags: tuple[str, ...]
    is_uncertain: bool = False
    is_settled: bool = False

    @property
    def inflects(self) -> bool:
        return self.tags[0] in ("動詞", "形容詞", "助動詞")

    @property
    def is_function_word(self) -> bool:
        return self.tags[0] in ("助詞", "助動詞")

    @property
    def is_counter(self) -> bool:
        return self.tags[2].startswith("助数詞") or self.tags[0] == "接尾辞"

    @property
    def is_name(self) -> bool:
        return self.tags[1] == "固有名詞"

    @property
    def is_numeral(self) -> bool:
        return self.tags[1] == "数詞"


def morphemes(text: str) -> Iterator[Morpheme]:
    _, tokenizer = _sudachi()
    for start in range(0, len(text), _MAX_TEXT_LENGTH):
        with _lock:
            found = list(map(_morpheme, tokenizer.tokenize(text[start : start + _MAX_TEXT_LENGTH])))
        yield from (morpheme for morpheme in found if morpheme.surface)


@lru_cache(maxsize=8192)
def entries(surface: str) -> tuple[Morpheme, ...]:
    """Every word and inflected form that is spelled `surface`, with names last."""
    dictionary, _ = _sudachi()
    with _lock:
        found = [_morpheme(entry) for entry in dictionary.lookup(surface)]
    return tuple(sorted((e for e in found if e.reading), key=lambda entry: entry.is_name))


def standard_spelling(word: str) -> str:
    """Normalise a word: 凄い for すごーい, and 会う for its potential form 会える."""
    _, tokenizer = _sudachi()
    with _lock:
        found = tokenizer.tokenize(word[:_MAX_TEXT_LENGTH])
        return str(found[0].normalized_form()) if len(found) == 1 else word


def _morpheme(found: Any) -> Morpheme:
    surface = found.surface()
    spelled = hiragana(surface)
    # Kana is read as it is written, even where Sudachi would tidy すごーい into スゴイ.
    is_kana = is_hiragana(spelled) and surface != "ヶ"
    reading = spelled if is_kana else hiragana(found.reading_form())
    return Morpheme(
        surface=surface,
        base=found.dictionary_form(),
        reading=reading if is_hiragana(reading) else None,
        tags=found.part_of_speech(),
    )


@once
def _sudachi() -> tuple[Any, Any]:
    import sudachipy

    dictionary = sudachipy.Dictionary(dict="small")
    return dictionary, dictionary.tokenizer()
