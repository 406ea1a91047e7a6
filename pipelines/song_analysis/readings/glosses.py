"""Cut a dictionary's list of glosses down to a meaning that fits under a word."""

import textwrap
from collections.abc import Sequence

_MOST_GLOSSES = 3
_WIDTH = 60


def brief(glosses: Sequence[str]) -> str | None:
    for count in range(min(len(glosses), _MOST_GLOSSES), 0, -1):
        meaning = "; ".join(glosses[:count])
        if len(meaning) <= _WIDTH:
            return meaning
    return textwrap.shorten(glosses[0], _WIDTH, placeholder="…") if glosses else None
