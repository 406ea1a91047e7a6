"""Every message of the console has its Chinese, and each reader gets their language."""

import re
from html.parser import HTMLParser

import jinja2
import pytest

from tests.support import catalogues
from tests.support.catalogues import singular

# Names that are the same in every language.
_NAMES = re.compile(r"Backline|Dagster|Ctrl|Shift|Enter|Space|\b[A-Z]+\b")
_TEMPLATES = [
    path
    for path in catalogues.source_files(".html")
    if path.parent.name == "templates" and path.parts[-3] in ("console", "web")
]
_SHOWN_ATTRIBUTES = {"aria-label", "title", "placeholder", "alt", "data-confirm", "label"}


@pytest.fixture(scope="module")
def used():
    return catalogues.used_messages()


def fields(text):
    return set(re.findall(r"\{(\w+)", text))


def test_each_catalogue_translates_exactly_the_messages_in_use(used):
    stored = {path: catalogues.stored_messages(path) for path in used}
    missing = [m for path, ids in used.items() for m in ids if not stored[path].get(m)]
    unused = [m for path, ids in used.items() for m in stored[path] if m not in ids]
    assert (missing, unused) == ([], []), "Run: python -m tests.support.catalogues"


def test_a_translation_has_its_messages_fields_and_one_wording(used):
    wordings = {}
    for path in used:
        for message, text in catalogues.stored_messages(path).items():
            whole = message if isinstance(message, str) else message[1]
            assert not text or fields(text) == fields(whole), message
            assert wordings.setdefault(singular(message), text) == text, message


class _ShownText(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found = []

    def handle_starttag(self, tag, attrs):
        self.found += [value or "" for name, value in attrs if name in _SHOWN_ATTRIBUTES]

    def handle_data(self, data):
        self.found.append(data)


@pytest.mark.parametrize("path", _TEMPLATES, ids=lambda path: path.name)
def test_a_template_has_no_words_outside_the_catalogue(path):
    tokens = jinja2.Environment().lex(path.read_text("utf-8"))
    html = "".join(text if kind == "data" else " " for _line, kind, text in tokens)
    parser = _ShownText()
    parser.feed(re.sub(r"<(code|kbd|style)\b.*?</\1>", "", html, flags=re.DOTALL))
    shown = (" ".join(text.split()) for text in parser.found)
    assert [text for text in shown if re.search("[A-Za-z]{2}", _NAMES.sub("", text))] == []
