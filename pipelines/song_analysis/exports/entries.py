"""List a song's distinct words by dictionary form."""

from dataclasses import dataclass, field

from pipelines.song_analysis.exports.options import ExportOptions
from pipelines.song_analysis.exports.text import word_key
from pipelines.song_analysis.function_words import is_function_word
from pipelines.song_analysis.readings import korean
from pipelines.song_analysis.readings.editing import set_reading
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana
from pipelines.song_analysis.result import Line, Song, Word

_HIRAGANA = "".join(map(chr, range(ord("ぁ"), ord("ゖ") + 1)))
# The verbs whose kanji is read differently from one form to the next.
_IRREGULAR = {"来る": "くる", "來る": "くる", "為る": "する"}


@dataclass
class VocabularyEntry:
    """One dictionary word. `uses` are the places where it is sung, in order."""

    word: str
    reading: str
    uses: list[tuple[Line, Word]] = field(default_factory=list)

    @property
    def romanization(self) -> str:
        """The dictionary form's romanisation, generated if only other forms are sung."""
        for _, word in self.uses:
            if word.surface == self.word and word.romanization:
                return word.romanization
        if not self.reading:
            return ""
        headword = Word(surface=self.word, base=self.word, pos=self.pos)
        return set_reading(headword, self.reading, "dictionary").romanization or ""

    @property
    def pos(self) -> str:
        return next((word.pos for _, word in self.uses if word.pos), "")

    @property
    def is_corrected(self) -> bool:
        return any(word.meaning_corrected for _, word in self.uses)

    @property
    def meaning(self) -> str:
        """The dictionary form's meanings. One that a person gave replaces the others."""
        known = [word for _, word in self.uses if word.dictionary_form_meaning]
        words = [word for word in known if word.meaning_corrected] or known
        senses = (
            sense for word in words for sense in (word.dictionary_form_meaning or "").split("; ")
        )
        return "; ".join(dict.fromkeys(senses))

    @property
    def gloss(self) -> str:
        """`meaning`, or if that is unknown, the sung forms, each with its own meaning."""
        sung = (f"{w.surface}: {w.meaning}" for _, w in self.uses if w.sung_form_meaning)
        return self.meaning or "; ".join(dict.fromkeys(sung))

    @property
    def is_function_word(self) -> bool:
        return all(is_function_word(word) for _, word in self.uses)

    def is_known(self, options: ExportOptions) -> bool:
        return word_key(self.word) in options.known

    def needs_card(self, options: ExportOptions) -> bool:
        return not self.is_known(options) and (options.function_words or not self.is_function_word)

    @property
    def example(self) -> tuple[Line, Word]:
        """The first use that a person corrected, or else that was translated and has a meaning."""
        return min(
            self.uses,
            key=lambda use: (
                not use[1].meaning_corrected,
                not use[1].meaning,
                not use[0].translation,
            ),
        )


def entries(song: Song) -> list[VocabularyEntry]:
    """One entry for each dictionary form and reading, in the order in which they are first sung."""
    uses = [
        (line, word, _headword(word), _dictionary_reading(word))
        for line in song.lines
        for word in line.words
        if word.is_lexical
    ]
    # A form whose dictionary reading is unknown joins the first use of the word that has one.
    known = {head.casefold(): reading for *_, head, reading in reversed(uses) if reading}
    found: dict[tuple[str, str], VocabularyEntry] = {}
    for line, word, head, own_reading in uses:
        reading = own_reading or known.get(head.casefold(), "")
        entry = found.setdefault((head.casefold(), reading), VocabularyEntry(head, reading))
        entry.uses.append((line, word))
        if head.islower():  # The capital was only the start of a line.
            entry.word = head
    return list(found.values())


def _headword(word: Word) -> str:
    return (word.base or word.surface).strip()


def _dictionary_reading(word: Word) -> str:
    """Derive the dictionary form's reading from the sung form's, or return "" if unknown."""
    head = _headword(word)
    if not word.reading or head == word.surface.strip():
        return word.reading or ""
    if has_hangul(head):
        return korean.romanize(head)
    syllables = word.reading.split()
    if has_han(head) and not has_kana(word.reading) and len(syllables) == len(word.surface):
        # Chinese only adds characters: 睡不着觉 holds the syllables of 睡觉.
        rest = zip(word.surface, syllables, strict=True)
        found = [next((s for sung, s in rest if sung == character), "") for character in head]
        return " ".join(found) if all(found) else ""
    stem, ending = _split_ending(head)
    if ending and not stem:
        return head
    if head in _IRREGULAR:
        return _IRREGULAR[head]
    # Japanese inflects its kana ending and keeps the stem: 追い (おい) gives 追う (おう).
    sung_stem, sung_ending = _split_ending(word.surface)
    is_irregular = head.endswith(tuple(_IRREGULAR)) and head != "出来る"
    if ending and stem == sung_stem and word.reading.endswith(sung_ending) and not is_irregular:
        return word.reading.removesuffix(sung_ending) + ending
    return ""


def _split_ending(text: str) -> tuple[str, str]:
    stem = text.rstrip(_HIRAGANA)
    return stem, text[len(stem) :]
