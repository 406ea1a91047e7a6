"""Cut a run of Chinese characters into CC-CEDICT's words."""

from pipelines.song_analysis.readings.chinese import cedict, characters

# CC-CEDICT has no frequencies. These characters are nearly always words by themselves, which
# settles ties such as 我的 + 确 against 我 + 的确.
_STAND_ALONE = frozenset("的了着是在我你妳他她它不也都就和与把被让给又很吗吧呢啊呀这那有")
# Headwords that a lyric almost always means as two words: 都会 is "will all", not "metropolis".
_USUALLY_TWO_WORDS = ("都会", "中的", "我去", "我人", "美的", "得了", "到了", "着花", "不想")


def segment(text: str) -> list[str]:
    """The fewest words, with names counted as slightly more than one."""
    best: list[tuple[float, int]] = [(0.0, 0)] * (len(text) + 1)
    for start in reversed(range(len(text))):
        alone = 0.7 if characters.simplified(text[start]) in _STAND_ALONE else 1.0
        best[start] = (best[start + 1][0] + alone, start + 1)
        for end in range(start + 2, len(text) + 1):
            word = text[start:end]
            if not (cedict.starts_a_word(word) or cedict.starts_a_word(simplified(word))):
                break
            found = entries(word)
            if found and found[0].simplified not in _USUALLY_TWO_WORDS:
                cost = best[end][0] + (1.5 if found[0].is_minor else 1.0)
                if cost < best[start][0] - 1e-9:
                    best[start] = (cost, end)
    words, start = [], 0
    while start < len(text):
        words.append(text[start : best[start][1]])
        start = best[start][1]
    return words


def entries(word: str) -> tuple[cedict.Entry, ...]:
    """A word's entries, also when it is written with variant characters or in mixed script."""
    return cedict.entries(word) or cedict.entries(simplified(word))


def simplified(text: str) -> str:
    return "".join(map(characters.simplified, text))
