"""Detect the script of a row, and the language of a song or of one column of a bilingual one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

KANA, HAN, HANGUL, LATIN, NO_LETTERS = "KANA", "HAN", "HANGUL", "LATIN", ""

HAN_CHARACTER = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f]")
KANA_CHARACTER = re.compile("[ぁ-ゖァ-ヺｦ-ﾝ]")
_HANGUL_CHARACTER = re.compile("[가-힣]")
_OTHER_LETTER = re.compile(r"[^\W\d_A-Za-z\xaa-\u02ff\u1e00-\u1eff\uff21-\uff5aー]")
_LETTER = re.compile(r"[^\W\d_]")
_SCRIPT_SAMPLE = 200

# Grammar words of one language that the other does not write. Mandarin has 唔 only as a hum.
_CANTONESE = re.compile(
    "[嘅喺咗哋冇佢啲嚟嘢噉咁嗰攞諗瞓㗎喎啱搵]|乜(?!斜)|(?<!理)(?<!不)睇"
    "|(?<![唔咿支])唔(?![唔啊哦])(?=[\u4e00-\u9fff])|[點点]解(?![釋释決决脫脱])|邊度|屋企|鍾意"
)
_MANDARIN = re.compile("[的了們们這这那嗎吗他她沒没是在不]")

UNKNOWN = "und"

_LANGUAGE_BY_SCRIPT = {
    KANA: "ja",
    HANGUL: "ko",
    HAN: "zh",
    "THAI": "th",
    "GREEK": "el",
    "HEBREW": "he",
    NO_LETTERS: UNKNOWN,
}
# A few lines are little to go on, and the model knows many close relatives of the big languages
# (Nigerian Pidgin, Extremaduran). Each tier needs this much more evidence, in log-probability.
_WIDELY_SUNG = frozenset(
    ("es", "pt", "fr", "de", "it", "ru", "id", "tr", "vi", "pl", "nl", "sv", "tl", "hi", "ar")
)
_PRIOR = {"en": 12.0, **dict.fromkeys(_WIDELY_SUNG, 8.0)}
_CLEAR_MARGIN = 10.0
_LANGUAGE_SAMPLE = 3_000


def script_of(text: str) -> str:
    """Return the text's script. Latin only wins alone, as songs in any script borrow English."""
    text = text[:_SCRIPT_SAMPLE]
    if _HANGUL_CHARACTER.search(text):
        return HANGUL
    if KANA_CHARACTER.search(text):
        return HAN if _is_chinese_with_kana(text) else KANA
    if HAN_CHARACTER.search(text):
        return HAN
    # One alone is a look-alike letter or part of an emoticon.
    if not text.isascii() and len(letters := _OTHER_LETTER.findall(text)) > 1:
        return unicodedata.name(letters[0], "OTHER").split()[0]
    return LATIN if _LETTER.search(text) else NO_LETTERS


def main_script(texts: Iterable[str]) -> str:
    """The script that sets the language of these rows, which need not be the most frequent."""
    texts = list(texts)
    counts = Counter(map(script_of, texts))
    del counts[NO_LETTERS]
    total = counts.total()
    latin = counts.pop(LATIN, 0)
    # A Korean song may be mostly English lines. An English one has a foreign phrase at most.
    if total - latin < 0.15 * total or not counts:
        return LATIN if latin else NO_LETTERS
    ideographic = counts.pop(KANA, 0) + counts.pop(HAN, 0)
    if counts and max(counts.values()) >= ideographic:
        return counts.most_common(1)[0][0]
    return KANA if _is_japanese([t[:_SCRIPT_SAMPLE] for t in texts], ideographic) else HAN


def _is_japanese(texts: list[str], ideographic_rows: int) -> bool:
    kana = [set(KANA_CHARACTER.findall(text)) for text in texts]
    # Chinese borrows の for show, so it counts for less than other kana.
    if sum(0.3 if found == {"の"} else bool(found) for found in kana) > 0.2 * ideographic_rows:
        return True
    characters = set(HAN_CHARACTER.findall("".join(texts)))
    return sum(map(_is_only_japanese, characters)) > sum(map(_is_only_chinese, characters))


def _is_chinese_with_kana(text: str) -> bool:
    han = HAN_CHARACTER.findall(text)
    return len(han) > 2 * len(KANA_CHARACTER.findall(text)) and any(map(_is_only_chinese, han))


# The national character sets serve as lists of which characters each language writes.
@lru_cache(maxsize=16_384)
def _is_only_chinese(character: str) -> bool:
    is_japanese = character.encode("cp932", "ignore")
    return bool(not is_japanese and _in_chinese_sets(character)) or character in "們這麼裡嗎"


def _is_only_japanese(character: str) -> bool:
    return bool(character.encode("shift_jis", "ignore")) and not _in_chinese_sets(character)


def _in_chinese_sets(character: str) -> bool:
    return bool(character.encode("gb2312", "ignore") or character.encode("cp950", "ignore"))


def language_of(texts: Sequence[str]) -> str:
    script = main_script(texts)
    if script in _LANGUAGE_BY_SCRIPT:
        return _LANGUAGE_BY_SCRIPT[script]
    scores = _scores([text for text in texts if script_of(text) == script])
    return max(scores, key=scores.__getitem__, default=UNKNOWN)


def sung_language(texts: Sequence[str]) -> str:
    """Return the language of a song's sung lines. Unlike `language_of`, it knows Cantonese."""
    language = language_of(texts)
    return "yue" if language == "zh" and _is_cantonese(texts) else language


def _is_cantonese(texts: Sequence[str]) -> bool:
    """True for written Cantonese. A Mandarin song that quotes a phrase of it stays Mandarin."""
    lines = [text for text in dict.fromkeys(texts) if HAN_CHARACTER.search(text)]
    cantonese = [line for line in lines if _CANTONESE.search(line)]
    mandarin = [line for line in lines if _MANDARIN.search(line) and not _CANTONESE.search(line)]
    has_variety = len(set(_CANTONESE.findall(" ".join(cantonese)))) > 1
    return has_variety and len(cantonese) > len(mandarin) and 4 * len(cantonese) >= len(lines)


def are_different_languages(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns in one script are clearly in different languages."""
    if main_script(first) in _LANGUAGE_BY_SCRIPT:
        return False
    ours, theirs = _scores(first), _scores(second)
    if not ours or not theirs:
        return False
    our_best = max(ours, key=ours.__getitem__)
    their_best = max(theirs, key=theirs.__getitem__)
    leads = ours[our_best] - ours[their_best], theirs[their_best] - theirs[our_best]
    return min(leads) > _CLEAR_MARGIN / 2 and sum(leads) > 3 * _CLEAR_MARGIN


def _scores(texts: Sequence[str]) -> dict[str, float]:
    sample = " ".join(dict.fromkeys(texts))[:_LANGUAGE_SAMPLE].lower()
    if sum(map(str.isalpha, sample)) < 4:
        return {}
    import py3langid

    # Longer codes are dialects and "no language"; their nearest relative serves better.
    return {
        code: float(score) + _PRIOR.get(code, 0.0)
        for code, score in py3langid.rank(sample)
        if len(code) == 2
    }
