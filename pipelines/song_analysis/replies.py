"""The shapes of the model's replies. Reading is lenient wherever nothing would be invented."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from resources.frozen import Frozen


def _size(**bounds: Any) -> Any:
    """A bound for the schema alone: a longer reply that was paid for is still accepted."""
    return Field(json_schema_extra=bounds)


Short = Annotated[str, _size(maxLength=60)]
Sentence = Annotated[str, _size(maxLength=300)]
_lower = BeforeValidator(lambda value: str(value).lower())
_kind = BeforeValidator(lambda value: "grammar" if "gram" in str(value).lower() else "culture")


class WordReply(Frozen):
    surface: Short = ""
    base: Short = ""
    reading: Short = ""
    pos: Short = ""
    meaning: Short = ""


class NoteReply(Frozen):
    kind: Annotated[Literal["grammar", "culture"], _kind] = "grammar"
    text: Sentence = ""


class LineAnalysis(Frozen):
    translation: Annotated[Sentence, Field(min_length=1)]
    words: Annotated[tuple[WordReply, ...], _size(maxItems=30)] = ()
    notes: Annotated[tuple[NoteReply, ...], _size(maxItems=3)] = ()


class KeyWordReply(Frozen):
    word: Short = ""
    meaning: Short = ""
    why: Sentence = ""


class TermReply(Frozen):
    term: Short = ""
    use: Short = ""
    instead_of: Annotated[tuple[Short, ...], _size(maxItems=5)] = ()


class SongSummary(Frozen):
    theme: Annotated[Sentence, Field(min_length=1)]
    story: Annotated[str, _size(maxLength=800)] = ""
    difficulty: Annotated[Literal["beginner", "intermediate", "advanced"], _lower]
    difficulty_reason: Sentence = ""
    key_words: Annotated[tuple[KeyWordReply, ...], _size(maxItems=8)] = ()
    terms: Annotated[tuple[TermReply, ...], _size(maxItems=8)] = ()
