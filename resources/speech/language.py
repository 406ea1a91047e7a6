"""Which language each window is read in."""

from collections.abc import Mapping, Sequence

_SURE = 0.7
# The standing of a language that no other window hears, so that a song can still bring it in.
_UNHEARD = 0.05


def choose_languages(beliefs: Sequence[Mapping[str, float]]) -> list[str]:
    """A window that is sure keeps its language. One in doubt leans to what the others hear."""
    return [
        _choice(own, [*beliefs[:index], *beliefs[index + 1 :]]) for index, own in enumerate(beliefs)
    ]


def whisper_code(language: str) -> str:
    """Whisper knows `zh`, but not `zh-TW`."""
    return language.strip().lower().replace("_", "-").partition("-")[0]


def _choice(own: Mapping[str, float], others: Sequence[Mapping[str, float]]) -> str:
    def weight(language: str) -> float:
        support = sum(other.get(language, 0) for other in others) / max(len(others), 1)
        return own[language] * (_UNHEARD + support)

    likeliest = max(own, key=own.__getitem__)
    return likeliest if own[likeliest] >= _SURE else max(own, key=weight)
