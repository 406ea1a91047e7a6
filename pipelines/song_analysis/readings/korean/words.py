"""Korean words from MeCab-ko: a stem with its endings, and each particle by itself."""

import re
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from pipelines.song_analysis.readings.dictionaries import once
from pipelines.song_analysis.readings.korean import sounds
from pipelines.song_analysis.readings.scripts import HANGUL, clusters
from pipelines.song_analysis.result import Word

# By the longest matching start of a Sejong tag.
_PARTS_OF_SPEECH = {
    "NNP": "name", "NP": "pronoun", "NR": "number", "N": "noun", "VA": "adjective",
    "XSA": "adjective", "VCP": "copula", "VCN": "adjective", "VX": "auxiliary", "V": "verb",
    "XSV": "verb", "MM": "determiner", "MAJ": "conjunction", "MAG": "adverb",
    "IC": "interjection", "J": "particle", "XR": "noun",
}  # fmt: skip
_STEMS = ("V", "XSV", "XSA")
_lock = threading.Lock()  # a tagger keeps its last result in itself


@dataclass(frozen=True, slots=True)
class _Morpheme:
    """`parts` are the forms and tags that it contracts: 나/NP and ㄴ/JX for 난."""

    surface: str
    parts: tuple[tuple[str, str], ...]

    @property
    def tag(self) -> str:
        return self.parts[0][1]


def split(text: str) -> list[Word]:
    """Split hangul and the spaces in it into words."""
    # Syllables are analysed in composed form, and each word keeps the line's own spelling.
    letters = list(clusters(text))
    composed = "".join(unicodedata.normalize("NFC", letter)[0] for letter in letters)
    words: list[Word] = []
    position = 0
    for group in _groups(composed):
        end = position + sum(len(morpheme.surface) for morpheme in group)
        words.append(_word("".join(letters[position:end]), group))
        position = end
    return words


def allowed(word: Word, proposed: str) -> str | None:
    """Return the proposed romanisation if it is one of the word's candidates."""
    reading = _letters(proposed)
    is_news = reading != word.reading or word.reading_status == "uncertain"
    return reading if is_news and reading in word.candidates else None


def plausible(word: Word, proposed: str) -> str | None:
    """Return the proposed romanisation if it changes one vowel, as singers do: niga for 네가.

    Other differences come from another system of romanisation, or from a missed sound change.
    """
    reading = _letters(proposed)
    given, usual = (re.split("([aeiouwy]+)", text) for text in (reading, word.reading or ""))
    if given[::2] != usual[::2]:
        return None
    changes = [pair for pair in zip(usual[1::2], given[1::2], strict=True) if len(set(pair)) > 1]
    return reading if len(changes) == 1 and changes[0] in sounds.SUNG_VOWELS else None


def _letters(proposed: str) -> str:
    return "".join(filter(str.isalpha, sounds.romanize(proposed).lower()))


def _groups(text: str) -> Iterator[list[_Morpheme]]:
    group: list[_Morpheme] = []
    for morpheme in _morphemes(text):
        if group and not _continues(group[-1], morpheme):
            yield group
            group = []
        group.append(morpheme)
    if group:
        yield group


def _continues(previous: _Morpheme, morpheme: _Morpheme) -> bool:
    before, tag = previous.parts[-1][1], morpheme.tag
    if "SP" in (before, tag):
        return False
    if tag.startswith(("E", "XS")) or before == "XPN":
        return True
    if tag == "JX" and morpheme.surface == "요":
        return before.startswith("E")
    ends_in_l = unicodedata.normalize("NFD", previous.surface).endswith("\u11af")
    if ends_in_l and before.startswith(("ETM", "V")) and morpheme.surface in ("게", "걸"):
        return True  # Without a space, these are the endings of 않을게 and 할걸.
    if before == tag == "VV":  # Two stems with no ending between are one verb: 흩날리다.
        return True
    if tag == "VX":  # 좋아하다 and 멀어지다 are words of their own.
        return before == "EC" and morpheme.parts[0][0] in ("하", "지")
    if tag == "VV" and morpheme.parts[0][0] == "하":
        return before in ("NNG", "XR")
    # Nouns written without a space are one compound.
    return tag in ("NNG", "NNP") and before in ("NNG", "NNP", "MM")


def _word(surface: str, group: Sequence[_Morpheme]) -> Word:
    if surface.isspace():
        return Word(surface=surface, pos="space")
    base, tag = _headword(group)
    starts = zip(accumulate(len(m.surface) for m in group), group[1:], strict=False)
    stems = [start for start, morpheme in starts if morpheme.tag.startswith("NN")]
    word = sounds.word(surface, stems)
    known = (start for start in (tag, tag[:2], tag[:1]) if start in _PARTS_OF_SPEECH)
    update = {"base": base, "pos": _PARTS_OF_SPEECH.get(next(known, ""))}
    return word.model_copy(update=update)


def _headword(group: Sequence[_Morpheme]) -> tuple[str, str]:
    """Return the dictionary form and its tag: 사랑하다 for 사랑했어, 나 for 난."""
    for index in reversed(range(len(group))):
        before = "".join(morpheme.surface for morpheme in group[:index])
        form, tag = group[index].parts[0]
        if tag.startswith(_STEMS):
            return before + form + "다", "VV" if tag == "VX" and before else tag
    head = next((morpheme for morpheme in reversed(group) if morpheme.tag[0] in "NJ"), group[0])
    if len(group) == 1 and head.tag[0] == "N":
        return head.parts[0]
    return "".join(m.surface for m in group if m.surface != "들" or m is head), head.tag


def _morphemes(text: str) -> Iterator[_Morpheme]:
    with _lock:
        rows = _tagger().parse(text).splitlines()[:-1]
    position = 0
    for row in rows:
        surface, _, features = row.partition("\t")
        start = text.index(surface, position)
        if start > position:
            yield _Morpheme(text[position:start], (("", "SP"),))
        tag, _, _, _, kind, _, _, expression = features.split(",")
        parts = re.findall(f"([{HANGUL}]+)/([A-Z]+)", expression) if kind == "Inflect" else []
        yield _Morpheme(surface, tuple(parts) or ((surface, tag.partition("+")[0]),))
        position = start + len(surface)
    if position < len(text):
        yield _Morpheme(text[position:], (("", "SP"),))


@once
def _tagger() -> Any:
    import mecab_ko

    return mecab_ko.Tagger()
