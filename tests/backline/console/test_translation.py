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


@pytest.mark.parametrize(
    ("accepted", "tag"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh-CN"),
        ("ja, zh-Hant-TW; q=0.7, en;q=0.3", "zh-CN"),
        ("en-GB,zh;q=0.9", "en"),
        ("en;q=0.2,ZH;q=0.9", "zh-CN"),
        ("zh;q=0", "en"),
        ("fr, *;q=nonsense", "en"),
        ("", "en"),
    ],
)
def test_the_browser_chooses_the_language(console, accepted, tag):
    page = console.get("/budgets", headers={"accept-language": accepted}).text
    assert f'<html lang="{tag}">' in page and ("每日" in page) == (tag == "zh-CN")


def test_the_switch_overrides_the_browser_for_pages_scripts_and_refusals(console, backline):
    console.headers["accept-language"] = "en"
    switched = console.get("/language/zh-CN", params={"page": "/budgets?a=1"})

    assert switched.url.raw_path == b"/budgets?a=1" and "每日" in switched.text
    assert "你输入的内容还在" in console.get("/messages.js").text
    assert "不是数字" in console.post("/budgets", data={"per": "day", "usd": "x"}).text
    assert console.get("/language/en", params={"page": "//elsewhere"}).url.path == "/"
    assert "你输入的内容还在" not in console.get("/messages.js").text
    assert console.get("/language/xx").status_code == 404


def test_the_refusals_that_a_new_user_meets_are_in_chinese(console, model, tones, monkeypatch):
    console.headers["accept-language"] = "zh-CN"
    monkeypatch.setenv("BACKLINE_PRICES", "{}")
    monkeypatch.setenv("BACKLINE_MODEL", "unpriced")

    assert "价格未知" in console.post("/budgets", data={"per": "day", "usd": "1"}).text
    no_folder = console.post("/streams", data={"path": str(tones), "out": str(tones)}).text
    assert "不能用作文件夹" in no_folder and "--out" not in no_folder
    monkeypatch.setattr("resources.system.platform.IS_WINDOWS", True)
    assert "编程任务需要 Linux" in console.post("/tasks", data={"goal": "Fix", "repo": "."}).text
