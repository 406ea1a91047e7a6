"""Every reason code has advice, and its buttons work."""

import re
from html import unescape
from pathlib import Path

import pytest

from backline import registry
from pipelines.core import commands, views
from pipelines.core.errors import Failure
from pipelines.core.kind import Item
from pipelines.core.web import advice
from tests.contract.subjects import SUBJECTS
from tests.support.catalogues import ROOT, source_files
from tests.support.reason_codes import advised_codes, reason_codes

SHARED = advice.load(ROOT / "backline" / "console")
# No button could start Backline, or mend a home that does not open.
_NEEDS_A_TERMINAL = {"up", "supervise", "restore"}
# Their buttons accept a plan or a commit, which a task that has not run lacks.
_NEED_AGENTS_WORK = {"plan_review", "dependencies_changed"}
_COMMAND = re.compile(r"(?<![\w/.-])backline (\w+)")


def own_advice(kind):
    (web,) = (module for module in registry.modules("web") if kind in module.WEB.pages)
    return advice.load(Path(web.__file__).parent)


def test_every_reason_code_in_the_source_has_advice():
    codes, advised = reason_codes(), advised_codes()
    assert {"key_refused", "git_failed", "no_songs", "suite_too_slow"} <= codes.keys()
    assert {code: files for code, files in codes.items() if code not in advised} == {}


def test_no_page_or_advice_names_a_command_that_a_button_could_run():
    shown = [
        path
        for path in source_files(".html", ".js", ".toml")
        if "console" in path.parts or "web" in path.parts
    ]
    named = {(p.name, name) for p in shown for name in _COMMAND.findall(p.read_text("utf-8"))}
    assert shown and {each for each in named if each[1] not in _NEEDS_A_TERMINAL} == set()


@pytest.mark.parametrize("name", ["song", "stream", "task"])
def test_each_code_shows_its_advice_and_its_buttons_work(name, console, backline, model, home):
    (kind,) = (each for each in registry.kinds() if each.name == name)
    subject = SUBJECTS[name](backline, model, home)
    item = Item(kind, subject.submit())
    here = f"/items/{item.id}"

    def status():
        with home.store.read() as tx:
            return views.status(tx, item)

    for code, advised in (SHARED | own_advice(name)).items():
        if code in _NEED_AGENTS_WORK:
            continue
        with home.store.write() as tx:
            kind.lifecycle.fail(tx, commands.lock(tx, item), Failure(code, "What happened."))
        assert status().reason == code
        page = unescape(console.get(here).text)
        section = re.search(r'<section id="advice".*?</section>', page, re.DOTALL)[0]
        assert advised.heading in section and advised.todo in section, code
        for address in re.findall(r'href="(/[^"#]*)', section):
            assert console.get(address).status_code == 200, (code, address)
        if advised.button:
            assert f">{advised.button}</button>" in section, code
            seen = re.search(r'name="seen" value="(\w+)"', section)[1]
            assert console.post(f"{here}/resume", data={"seen": seen}).status_code == 200, code
            assert status().is_ready and not status().needs_person, code
        else:
            assert not status().needs_person or f'action="{here}/delete"' in section, code
            console.post(f"{here}/resume")
