"""Detect the language of a song, or of one column of a bilingual one."""

from collections.abc import Sequence

from resources.lyric_files.scripts import HAN, HANGUL, KANA, NO_LETTERS, main_script, script_of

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
_SAMPLE = 3_000


def language_of(texts: Sequence[str]) -> str:
    script = main_script(texts)
    if script in _LANGUAGE_BY_SCRIPT:
        return _LANGUAGE_BY_SCRIPT[script]
    scores = _scores([text for text in texts if script_of(text) == script])
    return max(scores, key=scores.__getitem__, default=UNKNOWN)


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
    sample = " ".join(dict.fromkeys(texts))[:_SAMPLE].lower()
    if sum(map(str.isalpha, sample)) < 4:
        return {}
    import py3langid

    # Longer codes are dialects and "no language"; their nearest relative serves better.
    return {
        code: float(score) + _PRIOR.get(code, 0.0)
        for code, score in py3langid.rank(sample)
        if len(code) == 2
    }
