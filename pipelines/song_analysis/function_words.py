"""Tells function words, such as particles and articles, from the words that carry meaning."""

import re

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


def is_function_word(word: Word) -> bool:
    if _PARTS_OF_SPEECH.search(word.pos or ""):
        return True
    return (word.base or word.surface).casefold() in _SPELLINGS
