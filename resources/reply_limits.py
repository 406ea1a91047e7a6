"""How much of another service's reply is read and stored. docs/guides/limits.md lists these."""

from collections.abc import Mapping

# After decompression.
MAX_REPLY_BYTES = 4_000_000
MAX_ERROR_BYTES = 64_000
MAX_ANSWER_CHARACTERS = 200_000
MAX_FIELD_CHARACTERS = 4_000
MAX_LIST_ENTRIES = 2_000
MAX_PAGES = 1_000
# Several times what any tokenizer averages. More means that the token limit was ignored.
_CHARACTERS_PER_TOKEN = 16


def max_answer_characters(max_tokens: int) -> int:
    """Return the length of the longest text that is taken from a model with this token limit."""
    return max(MAX_ANSWER_CHARACTERS, _CHARACTERS_PER_TOKEN * max_tokens)


def oversized_field(value: object, name: str = "it") -> str | None:
    """Say which text or list in a dumped model is over its limit, or return None."""
    if isinstance(value, str) and len(value) > MAX_FIELD_CHARACTERS:
        return f"{name} is over the limit of {MAX_FIELD_CHARACTERS:,} characters"
    if isinstance(value, Mapping):
        parts = [(f'"{key}"', part) for key, part in value.items()]
    elif isinstance(value, list | tuple):
        parts = [(name, part) for part in value]
    else:
        return None
    if len(parts) > MAX_LIST_ENTRIES:
        return f"{name} is over the limit of {MAX_LIST_ENTRIES:,} entries"
    return next(filter(None, (oversized_field(part, key) for key, part in parts)), None)
