"""Choose the language of each 30 s window."""

from collections.abc import Mapping, Sequence

_CONFIDENT = 0.7
# The weight of a language that no other window detects, so that one song can still use it.
_BASE_WEIGHT = 0.05


def choose_languages(probabilities: Sequence[Mapping[str, float]]) -> list[str]:
    """Return each window's language. An uncertain window is weighted by the other windows."""
    return [
        _choice(own, [*probabilities[:index], *probabilities[index + 1 :]])
        for index, own in enumerate(probabilities)
    ]


def whisper_code(language: str) -> str:
    """Reduce a language tag to Whisper's code: `zh` for `zh-TW`."""
    return language.strip().lower().replace("_", "-").partition("-")[0]


def _choice(own: Mapping[str, float], others: Sequence[Mapping[str, float]]) -> str:
    def weight(language: str) -> float:
        support = sum(other.get(language, 0) for other in others) / max(len(others), 1)
        return own[language] * (_BASE_WEIGHT + support)

    likeliest = max(own, key=own.__getitem__)
    return likeliest if own[likeliest] >= _CONFIDENT else max(own, key=weight)
