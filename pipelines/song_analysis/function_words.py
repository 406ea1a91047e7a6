"""Tells function words, such as particles and articles, from the words that carry meaning."""

import re

from pipelines.song_analysis.readings.reconciliation import fold
from pipelines.song_analysis.result import Word

_PARTS_OF_SPEECH = re.compile(
    r"\b(particle|auxiliary|copula|article|preposition|postposition|conjunction|marker|ending"
    r"|punctuation|symbol)\b"
)
# These count whatever part of speech they were given, since none is also a common content word.
_SPELLINGS = frozenset(
    "は が を に の へ と も で や か ね よ ぞ て た だ です ます "  # noqa: SIM905
    "的 了 吗 嗎 呢 吧 啊 呀 啦 嘅 咗 는 를 을 의 에 에서 에게 으로 the an of and".split()
)
_SOUND = re.compile(
    r"(?:[ldnb]a+h?|sha|[oua]+h+|o{2,}|w?h?oa+h?|wo+[wh]?|y?e+a*h|hey|h[ao]|h?m{2,}|doo|ay)+"
    r"|[あうおらるな][あぁうぅおぉらるーっ]*|な+"
    r"|[啦啊哦喔噢呜嗚嘿耶咿呀嗯哈]+|[라랄아오우워예]+|나{2,}"
)


def is_sound(text: str) -> bool:
    """True if it is spelled like "la la" or "ooh". So are a few real words."""
    return bool(_SOUND.fullmatch(fold(text)))


def is_function_word(word: Word) -> bool:
    if _PARTS_OF_SPEECH.search(word.pos or ""):
        return True
    if word.pos == "interjection" and is_sound(word.surface):
        return True
    return (word.base or word.surface).casefold() in _SPELLINGS
