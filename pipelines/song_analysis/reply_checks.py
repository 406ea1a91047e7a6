"""Finds replies that are well formed but useless, such as an echo, a refusal or another line.

Each check raises `Malformed` with what to fix, which the repair request passes on to the model.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache

from babel.core import get_global

from pipelines.song_analysis.function_words import is_function_word, is_sound
from pipelines.song_analysis.readings.reconciliation import fold, locate
from pipelines.song_analysis.readings.scripts import primary_language
from pipelines.song_analysis.result import Word
from pipelines.song_analysis.term_matching import TermIndex, phrase
from resources.languages import language_name
from resources.llm.replies import Declined, Malformed

# ISO 15924 codes, and the first word of their letters' Unicode names.
_SCRIPTS = {
    "Latn": "LATIN", "Cyrl": "CYRILLIC", "Grek": "GREEK", "Arab": "ARABIC", "Hebr": "HEBREW",
    "Deva": "DEVANAGARI", "Beng": "BENGALI", "Taml": "TAMIL", "Thai": "THAI", "Geor": "GEORGIAN",
    "Armn": "ARMENIAN", "Hans": "CJK", "Hant": "CJK", "Jpan": "CJK KANA", "Kore": "HANGUL",
}  # fmt: skip
_SAME_SCRIPT = {"HIRAGANA": "KANA", "KATAKANA": "KANA", "HALFWIDTH": "KANA", "FULLWIDTH": "LATIN"}
# How many Latin letters one character is worth, so that lengths compare across scripts.
_WEIGHTS = {"CJK": 3.2, "HANGUL": 2.4, "KANA": 1.4}
_MAX_GROWTH, _LENGTH_ALLOWANCE, _NEVER_TOO_LONG = 1.7, 16, 30
# A line of Han characters alone says more with each, most of all in verse.
_HAN_ONLY_GROWTH = 2.1
# More Han characters than this with no kana are Chinese, not Japanese.
_LONGEST_KANJI_PHRASE = 6
# How far py3langid's score for the sung language must exceed the target's. It is wide, because
# a short line's scores are noisy.
_LANGUAGE_MARGIN = 10

_UNTRANSLATABLE = re.compile(r"proper|name|interjection|onomatop|vocable|sound|exclamation")
_PLACEHOLDER = re.compile(
    r"n/a|null|undefined|todo|tbd|(?:no )?translation(?: (?:here|unavailable|(?:not )?available))?",
    re.IGNORECASE,
)
_CANNOT = re.compile(
    r"can[’']?t|cannot|can not|unable|not able|won[’']?t|not allowed|decline|无法|無法|不能"
    r"|できません|できかね|수 없|no puedo|ne peux|kann .{0,80}(?:nicht|kein)|não posso|не могу",
    re.IGNORECASE,
)
_ABOUT_THE_REQUEST = re.compile(
    r"copyright|(?:this|that|your) request|as an ai|language model|版[权權]|著作[権權]|저작권"
    r"|(?:translat|provid|reproduc)\w+ (?:\w+ ){0,4}(?:song|line|text|lyrics|translation)"
    r"|derechos de autor|droits? d.auteur|urheberrecht|direitos autorais|авторск",
    re.IGNORECASE,
)
# A song may say these too, so they count only in a reply that has nothing else.
_MAYBE_ABOUT_THE_REQUEST = re.compile(
    r"lyrics|translat|(?:assist|help) (?:you )?with|歌[词詞]|[请請]求|翻[译譯訳]|가사|번역",
    re.IGNORECASE,
)


def check_not_declined(text: str, *, is_whole_reply: bool = True) -> None:
    """Raise `Declined` if the model says that it will not answer, as opposed to "I can't sleep"."""
    may_be_about = is_whole_reply and _MAYBE_ABOUT_THE_REQUEST.search(text)
    if _CANNOT.search(text) and (may_be_about or _ABOUT_THE_REQUEST.search(text)):
        raise Declined(f'it declines to answer ("{" ".join(text.split())[:160]}")')


@dataclass(frozen=True)
class ReplyChecks:
    """The checks for one song. `terms` are the glossary's translations, in any script."""

    language: str
    target: str
    terms: TermIndex = field(default_factory=lambda: TermIndex(()))

    def check_line(
        self,
        line: str,
        translation: str,
        words: Sequence[Word],
        *,
        other_lines: Collection[str] = (),
        romanization: str = "",
    ) -> None:
        """Check a reply about `line`. `words` are as the model gave them."""
        words = [word for word in words if word.is_lexical]
        if not (words and _ABOUT_THE_REQUEST.search(line)):
            check_not_declined(translation, is_whole_reply=not words)
        if _PLACEHOLDER.fullmatch(translation.strip(" .[]()<>")) and fold(translation) != fold(
            line
        ):
            raise Malformed("the translation is only a placeholder")
        needs_none = self._needs_no_translation(line, words)
        if words:
            _check_words(line, words, other_lines)
        elif not needs_none:
            raise Malformed('"words" is empty, but it must list the words of the line')
        if not needs_none:
            self.check_translation(line, translation)
            if _is_spelled_like(translation, romanization):
                raise Malformed("the translation is only the line's romanization")
        elif fold(translation) != fold(line):
            self.check_script(translation, line)
        check_length(line, translation)

    def check_translation(self, line: str, translation: str) -> None:
        """Check the translation of a line that is neither sounds, names nor already translated."""
        if not fold(translation):
            raise Malformed("the translation has no words")
        added = _without(translation, line)
        if fold(line) in fold(translation) and _length(added) < min(_length(line) / 2, 12):
            name = language_name(self.target)
            raise Malformed(f"the translation repeats the line instead of putting it into {name}")
        self.check_script(translation, line)

    def check_script(self, text: str, line: str = "") -> None:
        """Check that most of `text` is in the target's script. Quotations of `line` are allowed."""
        wanted = _scripts_of(self.target)
        for kept in (line, *self.terms.occurring(text), *re.findall("[A-Za-zÀ-ɏ]+", line)):
            text = _without(text, kept)
        sizes = _sizes(text)
        # Names and acronyms are often left in Latin letters, whatever the language.
        if "LATIN" not in wanted and any(sizes[script] for script in wanted):
            sizes = _sizes(re.sub(r"[A-Z][A-Za-z]*", "", text))
        right = sum(sizes[script] for script in wanted)
        is_chinese = "KANA" in wanted and not sizes["KANA"] and _han_run(text)
        is_japanese = wanted == {"CJK"} and sizes["KANA"] > max(right / 5, 2)
        if wanted and (right < sum(sizes.values()) / 2 or is_chinese or is_japanese):
            raise Malformed(f"it is not written in {language_name(self.target)}")

    def _needs_no_translation(self, line: str, words: Sequence[Word]) -> bool:
        """True for a line of sounds and names, or one that may already be in the target."""
        kept = {fold(word.surface) for word in words if _UNTRANSLATABLE.search(word.pos or "")}
        for term in self.terms.occurring(line):
            line = _without(line, term)
        rest = [token for token in re.findall(r"[^\W\d_]+", line) if fold(token) not in kept]
        rest = [token for token in rest if not is_sound(token)]
        if not rest or (words and all(fold(word.surface) in kept for word in words)):
            return True
        text, wanted = " ".join(rest), _scripts_of(self.target)
        scripts = set(_sizes(text))
        if scripts == {"LATIN"} and all(map(str.istitle, rest)) and len(set(rest)) <= 2:
            return True  # A name, whatever the model calls it.
        if wanted and not scripts <= wanted:
            return False
        sung, target = primary_language(self.language), primary_language(self.target)
        if sung == target:
            return True
        if scripts == {"CJK"}:
            return target != "ja" or not _han_run(text)
        return not _is_clearly(sung, target, " ".join(dict.fromkeys(text.lower().split())))


def check_length(line: str, translation: str) -> None:
    size, translated = _length(line), _length(_without(translation, line))
    is_in_rows = len(re.split(r"\n| / ", translation)) > len(re.split(r"\n|/", line)) + 1
    most = size * (_HAN_ONLY_GROWTH if set(_sizes(line)) == {"CJK"} else _MAX_GROWTH)
    if translated > (most if is_in_rows else max(most + _LENGTH_ALLOWANCE, _NEVER_TOO_LONG)):
        raise Malformed("the translation is too long for this line. Translate this line alone")


def _check_words(line: str, words: Sequence[Word], other_lines: Collection[str]) -> None:
    surfaces = [word.surface for word in words]
    own, joined = fold(line), fold("".join(surfaces))
    if joined == own:
        return
    placed = {place.index for place in locate(line, surfaces)}
    if len(placed) == len(words) and 2 * len(set(joined)) > len(set(own)):
        return
    content = {n for n, word in enumerate(words) if not is_function_word(word)}
    content = content or set(range(len(words)))
    # The dictionary repairs a few wrong words, so only a list that is mostly wrong fails.
    is_wrong = 3 * len(placed & content) < len(content)
    enough = max(_similarity(joined, own), 0.8)
    for other in map(fold, other_lines):
        is_merged = other in joined and other not in own and len(joined) > len(own) + 2
        is_wrong = is_wrong or (is_merged and len(other) > 2) or _similarity(joined, other) > enough
    if is_wrong:
        raise Malformed('"words" are not those of this line. Answer for this line alone')


def _is_clearly(sung: str, target: str, text: str) -> bool:
    """True if `text` is far more like the sung language than like the target."""
    import py3langid

    scores = dict(py3langid.rank(text))
    if target not in scores:
        return False
    return bool(scores.get(sung, max(scores.values())) - scores[target] > _LANGUAGE_MARGIN)


def _is_spelled_like(translation: str, romanization: str) -> bool:
    """Compare without accents. A short line may be a name or a loanword, so it never matches."""
    first, second = (
        re.sub("[^a-z]", "", unicodedata.normalize("NFD", text.lower()))
        for text in (translation, romanization)
    )
    return len(second) >= 12 and _similarity(first, second) > 0.85


def _similarity(first: str, second: str) -> float:
    return SequenceMatcher(None, first, second).ratio()


def _han_run(text: str) -> bool:
    return sum(_script(character) == "CJK" for character in text) > _LONGEST_KANJI_PHRASE


def _without(text: str, part: str) -> str:
    return phrase(part).sub(" ", text) if part else text


def _length(text: str) -> float:
    return sum(_sizes(text).values())


def _sizes(text: str) -> Counter[str]:
    """Return how much of the text each script makes up, in Latin letters."""
    counts = Counter(filter(None, map(_script, text)))
    return Counter({script: round(n * _WEIGHTS.get(script, 1)) for script, n in counts.items()})


def _script(character: str) -> str | None:
    if unicodedata.category(character) not in ("Lu", "Ll", "Lo", "Mc", "Mn"):
        return None
    first = unicodedata.name(character, "CJK").split()[0]
    return None if first in ("COMBINING", "VARIATION") else _SAME_SCRIPT.get(first, first)


@cache
def _scripts_of(tag: str) -> frozenset[str]:
    """Return the scripts that a language is written in, or none if they are not known."""
    likely = str(get_global("likely_subtags").get(tag.split("-")[0], ""))
    code = next((part for part in (*tag.split("-"), *likely.split("_")) if len(part) == 4), "")
    return frozenset(_SCRIPTS.get(code, "").split())
