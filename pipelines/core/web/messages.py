"""Messages that were written for a terminal or for storage, as a page shows them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pipelines.core.request import Request
from resources.errors import Refused
from resources.translation import _, current_language

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*[a-z])(?: [A-Z]{3,}\b)?")
_FIELD = re.compile(r"\\\{(\w+)\\\}")
_NUMBER_FIELDS = ("n", "numbers", "total")
# Fields that hold a message of ours. Any other may hold a person's text.
_NESTED_FIELDS = ("lines", "cause")
# A template with less text of its own could fit a message that it did not make.
_LEAST_TEXT = 20


def with_labels(message: str, request: type[Request]) -> str:
    """Replace each of the request's flags in a message with the label of its form field."""
    labels = {each.name.replace("_", "-"): each.label for each in request.inputs()}
    return _FLAG.sub(lambda m: f"“{_(labels[m[1]])}”" if m[1] in labels else m[0], message)


@contextmanager
def refusing_with_labels(request: type[Request]) -> Iterator[None]:
    """Word a refusal for the request's form."""
    try:
        yield
    except Refused as refusal:
        refusal.args = (with_labels(translate_stored(str(refusal)), request),)
        raise


def translate_stored(message: str) -> str:
    """Translate a stored English message that was made from a text marked with `N_`."""
    if (translated := _(message)) != message:
        return translated
    for template, pattern in _patterns(current_language().templates):
        if found := pattern.fullmatch(message):
            values = found.groupdict()
            nested = {key: translate_stored(values[key]) for key in _NESTED_FIELDS if key in values}
            return _(template, **values | nested)
    return message


@cache
def _patterns(templates: tuple[str, ...]) -> list[tuple[str, re.Pattern[str]]]:
    """Return a pattern for each template that can be told from other text, the longest first."""

    def group(field: re.Match[str]) -> str:
        return f"(?P<{field[1]}>{'[0-9][0-9, …]*' if field[1] in _NUMBER_FIELDS else '.+?'})"

    found = []
    for template in sorted(templates, key=len, reverse=True):
        fields = _FIELD.findall(escaped := re.escape(template))
        is_distinct = len(re.sub(r"\{\w+\}", "", template)) >= _LEAST_TEXT or "numbers" in fields
        if is_distinct and len(set(fields)) == len(fields):
            found.append((template, re.compile(_FIELD.sub(group, escaped), re.DOTALL)))
    return found
