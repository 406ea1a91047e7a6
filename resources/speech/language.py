"""Which language each window is read in."""

from collections.abc import Mapping, Sequence

# Over music, Whisper spreads its belief thinly, or gives about half of it to English.
_SURE = 0.7


def choose_languages(beliefs: Sequence[Mapping[str, float]]) -> list[str]:
    """A window that is sure keeps its language. One in doubt is outvoted by those near it."""
    return [_choice(beliefs, index) for index in range(len(beliefs))]


def _choice(beliefs: Sequence[Mapping[str, float]], index: int) -> str:
    own = max(beliefs[index], key=beliefs[index].__getitem__)
    if beliefs[index][own] >= _SURE:
        return own
    votes: dict[str, float] = dict.fromkeys(beliefs[index], 0.0)
    for other, belief in enumerate(beliefs):
        for language in votes:
            votes[language] += belief.get(language, 0) ** 2 / (1 + abs(other - index))
    return max(votes, key=votes.__getitem__)
