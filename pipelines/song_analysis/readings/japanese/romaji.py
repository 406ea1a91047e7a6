"""Modified Hepburn: macrons for long vowels, n' before a vowel, and wa, e, o for particles."""

import re

from pipelines.song_analysis.readings.japanese.kana import furigana, hiragana
from pipelines.song_analysis.result import Word

_ROWS = {
    "": "あいうえお", "k": "かきくけこ", "g": "がぎぐげご", "s": "さしすせそ", "z": "ざじずぜぞ",
    "t": "たちつてと", "d": "だぢづでど", "n": "なにぬねの", "h": "はひふへほ", "b": "ばびぶべぼ",
    "p": "ぱぴぷぺぽ", "m": "まみむめも", "r": "らりるれろ",
}  # fmt: skip
_SOUNDS = {
    kana: consonant + vowel
    for consonant, row in _ROWS.items()
    for kana, vowel in zip(row, "aiueo", strict=True)
} | {
    "し": "shi", "じ": "ji", "ち": "chi", "ぢ": "ji", "つ": "tsu", "づ": "zu", "ふ": "fu",
    "や": "ya", "ゆ": "yu", "よ": "yo", "わ": "wa", "ゐ": "i", "ゑ": "e", "を": "o", "ん": "n",
    "ゔ": "vu", "ゕ": "ka", "ゖ": "ke", "ぁ": "a", "ぃ": "i", "ぅ": "u", "ぇ": "e", "ぉ": "o",
    "ゃ": "ya", "ゅ": "yu", "ょ": "yo", "ゎ": "wa",
}  # fmt: skip
_MACRONS = dict(zip("aiueo", "āīūēō", strict=True))
_MORA = re.compile("(?s)[いうきぎくぐしじちぢつてでとどにひびぴふみりゔ][ぁぃぅぇぉゃゅょゎ]|.")
PARTICLES = {"は": "わ", "へ": "え", "を": "お"}
_LONG = re.compile("aa|uu|ee|oo|ou|[aiueo]ー+")
_BREAK = "\0"  # keeps two vowels from being read as one long vowel
_ENDS_IN_THE_PARTICLE = re.compile(
    "(?:こんにち|こんばん|で|に|と|また|あるい|もしく|じつ|まず|ねがわく|おそらく)は"
)


def of_word(word: Word, reading: str) -> str:
    """The romaji of `word` when it is read as `reading`."""
    # Vowels do not merge across the edge of a kanji: 思う is omou, but 行こう is ikō.
    pieces = furigana(word.surface, reading) or [(word.surface, reading)]
    kana = hiragana(_BREAK.join(above or _as_spoken(text, word) for text, above in pieces))
    kana = re.sub(f"{_BREAK}(?=[ぁぃぅぇぉゃゅょー])", "", kana)
    if word.pos == "verb" and kana.endswith("う") and word.base == word.surface:
        kana = kana[:-1] + _BREAK + "う"
    if word.surface.endswith(("は", "へ")) and _ends_in_particle(word, kana):
        kana = kana[:-1] + _BREAK + PARTICLES.get(kana[-1], kana[-1])
    return of_kana(kana)


def _as_spoken(shown: str, word: Word) -> str:
    """Keep the particles that the phrase's earlier romaji set apart, when its reading changes."""
    for written, spoken in PARTICLES.items():
        if word.surface.count(written) == 1 and f" {_SOUNDS[spoken]}" in (word.romanization or ""):
            shown = shown.replace(written, f" {spoken}{_BREAK}")
    return shown


def _ends_in_particle(word: Word, kana: str) -> bool:
    is_set_phrase = _ENDS_IN_THE_PARTICLE.fullmatch(kana.replace(_BREAK, ""))
    return len(word.surface) == 1 or word.pos == "particle" or bool(is_set_phrase)


def of_kana(kana: str) -> str:
    """Hiragana in Latin letters. A final っ has no letter until `joined` sees what follows."""
    kana = re.sub("(.)ゝ", r"\1\1", kana)
    kana = re.sub("(.)ゞ", lambda match: match[1] + hiragana(match[1] + "\u3099"), kana)
    kana = re.sub(f"ん{_BREAK}?(?=[あいうえおやゆよ])", "ん'", kana).replace("を", _BREAK + "を")
    letters = "".join(map(_sound, _MORA.findall(kana)))
    letters = _LONG.sub(lambda match: _MACRONS[match[0][0]], letters).replace(_BREAK, "")
    letters = re.sub("っ+([a-z]*)", lambda match: _doubled(match[1]), letters)
    return letters.replace("ー", "")


def joined(left: Word, right: Word) -> str | None:
    """Return what `right` adds to the romaji of `left` if a sound joins them, or else None."""
    before, after = hiragana(left.reading or ""), hiragana(right.reading or "")
    if not (before and right.romanization):
        return None
    if before.endswith("っ") and not after.startswith("っ"):
        doubled = _doubled(right.romanization)
        return doubled if doubled != right.romanization else None
    if after == "ん" or after.startswith(tuple("っーぁぃぅぇぉゃゅょ")):
        return right.romanization
    return None


def _sound(mora: str) -> str:
    if len(mora) == 1:
        return _SOUNDS.get(mora, mora)
    first, small = _SOUNDS[mora[0]], _SOUNDS[mora[1]]
    if first[-1] == small:
        return first + "ー"
    if first in ("shi", "chi", "ji"):
        return first[:-1] + small[-1]
    glides = {"i": "y", "u": "w", "ku": "kw", "gu": "gw"}
    return glides.get(first, first[:-1]) + small


def _doubled(letters: str) -> str:
    if letters.startswith("ch"):
        return "t" + letters
    return letters[0] + letters if re.match("[bdfghjkprstvz]", letters) else letters
