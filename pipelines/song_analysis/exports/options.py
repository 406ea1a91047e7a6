"""What a person can choose about an export."""

from typing import Literal, get_args

from resources.frozen import Frozen

RowName = Literal["original", "romanization", "translation"]
ROWS: tuple[RowName, ...] = get_args(RowName)


class ExportOptions(Frozen):
    """`known` holds case-folded words to leave out. `rows` are those of a subtitle, top first."""

    known: frozenset[str] = frozenset()
    function_words: bool = False
    rows: tuple[RowName, ...] = ("original", "translation")


DEFAULTS = ExportOptions()
