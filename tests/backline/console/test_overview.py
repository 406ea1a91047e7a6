"""The home page, its forms, and what every item's page has."""

import re
from html import unescape

import pytest

from backline import registry
from tests.support.console_server import serving
from tests.support.driver import EXAMPLES, verses
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import FILES
from tests.support.repositories import make_repository

HOSTILE = '<img src=x onerror="alert(1)">`{{ 7 * 7 }}`'


def listed(response):
    return re.findall(r'<li id="(song-\w+)"', response.text)


def problem(response):
    assert response.status_code == 400
    return unescape(re.search(r'id="problem".*?>(.*?)</p>', response.text, re.DOTALL)[1])


def test_every_page_works_with_no_items(console):
    assert "Nothing yet" in console.get("/").text
    assert [console.get(path).status_code for path in ("/budgets", "/deploys")] == [200, 200]
    for path in ("/items/song-0", "/items/%00", "/nowhere", "/static/../app.py"):
        assert console.get(path).status_code == 404
    assert console.get("/?words=%00%25&after=%ff&kind=x&state=y").status_code == 200


def test_each_form_adds_its_item_or_says_what_is_wrong(console, backline, model, tmp_path):
    lyrics = (EXAMPLES / "molihua.lrc").read_text().encode("gb18030")
    (tmp_path / "a stream.flv").write_bytes(b"FLV")
    repo = make_repository(tmp_path / "repo", FILES)
    pages = [
        console.post("/songs", files={"file": ("../茉莉花.lrc", lyrics)}, data={"to": "de"}),
        console.post("/songs", data={"lyrics": "Row, row, row your boat\r\nGently down"}),
        console.post("/streams", data={"path": f'"{tmp_path}/a stream.flv"', "review": "on"}),
        console.post("/tasks", data={"goal": HOSTILE, "repo": str(repo)}),
    ]
    items = backline.json("list").items[::-1]
    assert [page.url.path for page in pages] == [f"/items/{item['id']}" for item in items]
    assert [item["kind"] for item in items] == ["song", "song", "stream", "task"]
    for page in (pages[-1], console.get("/")):
        assert "<img src=x" not in page.text and "{{ 7 * 7 }}" in page.text

    assert "Choose a lyric file" in problem(console.post("/songs"))
    assert "empty.lrc" in problem(console.post("/songs", files={"file": ("empty.lrc", b"")}))
    assert ": /absent.flv does not exist" in problem(
        console.post("/streams", data={"path": "/absent.flv"})
    )
    assert "goal: It is empty" in problem(console.post("/tasks", data={"repo": str(repo)}))


def test_a_form_takes_the_rare_options_too(console, backline, tmp_path):
    pytest.importorskip("faster_whisper")
    parts = [tmp_path / "1.flv", tmp_path / "2.flv"]
    for part in parts:
        part.write_bytes(b"FLV" + part.name.encode())
    both = {"path": "\r\n".join(map(str, parts))}
    song = {"path": str(backline.write(verses(1))), "from": "de"}

    assert "Give one recording" in problem(console.post("/streams", data=both))
    assert "one of the steps" in problem(console.post("/streams", data=both | {"until": "lunch"}))
    console.post("/streams", data=both | {"join": "on", "dry_run": "on"})
    console.post("/songs", data=song)

    song, stream = backline.json("list").items
    assert song["language"] == "de"
    assert backline.json("stream", *parts, "--join", "--detach").item["id"] == stream["id"]


def test_what_needs_a_person_comes_first_and_paging_misses_nothing(console, backline, model, home):
    model.script = lambda request: (
        error(400) if "0002 of the first" in (request.line or "") else None
    )
    partial = backline.json("song", backline.write(verses(2, "the first"))).item["id"]
    files = [backline.write(verses(1, f"day {n}"), f"{n}.lrc") for n in range(30)]
    queued = [item["id"] for item in backline.json("song", *files, "--detach").items]
    backline("cancel", queued[0])

    first = console.get("/")
    assert re.findall(r'id="needs-(song-\w+)"', first.text) == [partial]
    older = unescape(re.search(r'href="([^"]+)" rel="next"', first.text)[1])
    assert listed(first) + listed(console.get(older)) == [*queued[::-1], partial]
    assert listed(console.get("/?needs_person=1")) == [partial]
    assert listed(console.get("/?state=canceled&kind=song")) == queued[:1]
    assert listed(console.get("/", params={"words": queued[7][5:]})) == [queued[7]]
    assert listed(console.get("/", params={"words": "%"})) == []


def test_an_item_shows_its_failure_and_serves_only_its_own_files(console, backline, model):
    model.script = lambda request: error(400, HOSTILE) if "0002" in (request.line or "") else None
    item = backline.json("song", backline.write(verses(2))).item
    other = backline.json("song", backline.write(verses(1, "another"), "b.lrc")).item
    here, (run,) = f"/items/{item['id']}", item["run_ids"]

    page = console.get(here).text
    assert "line 2 (request_rejected)" in page and "Retry the failed lines" in page
    assert f"/runs/{run}" in page and "backline retry" not in page and "<img src=x" not in page
    assert "line_analysis_generate" in console.get(f"{here}/logs/{run}").text
    sheet = console.get(f"{here}/files/html")
    assert "attachment" in sheet.headers["content-disposition"]
    assert sheet.headers["content-security-policy"] == "sandbox"
    for path in ("files/..%2F..%2Fbackline.db", "files/absent", f"logs/{other['run_ids'][0]}"):
        assert console.get(f"{here}/{path}").status_code == 404

    assert "already ended" in problem(console.post(f"{here}/cancel"))
    console.post(f"{here}/retry")
    assert backline.show(item["id"])["state"] == "queued"
    assert "Canceled" in console.post(f"{here}/cancel").text


def test_a_live_page_keeps_focus_and_what_was_typed(page, backline):
    page.goto("/")
    page.get_by_label("Or paste the lyrics").fill("half a thought")
    item = backline.json("song", backline.write(verses(1)), "--detach").item
    page.locator(f"#{item['id']}").get_by_text("queued").wait_for()
    backline("cancel", item["id"])
    page.locator(f"#{item['id']} .badge").get_by_text("canceled").wait_for()
    page.keyboard.type(", finished")
    assert page.get_by_label("Or paste the lyrics").input_value() == "half a thought, finished"

    page.locator('form[action="/songs"]').get_by_text("More options").click()
    page.get_by_label("A glossary's path").fill("no such file")
    page.keyboard.press("Enter")
    assert "no such file" in page.get_by_role("alert").inner_text()
    page.get_by_label("A glossary's path").fill("")
    page.keyboard.press("Enter")
    page.wait_for_url("**/items/song-*")
    assert page.locator("h1").inner_text() == "half a thought, finished"


def test_a_kind_without_a_web_module_or_a_view_gets_the_generic_ones(backline, home, monkeypatch):
    song = backline.json("song", backline.write(verses(2))).item
    modules = registry.modules
    monkeypatch.setattr(
        registry, "modules", lambda name: [] if name in ("web", "cli") else modules(name)
    )

    with serving(home) as console:
        page, overview = console.get(f"/items/{song['id']}"), console.get("/")

    assert "State diagram" in page.text and "/static/song.css" not in page.text
    assert song["id"] in overview.text and "Analyse a song" not in overview.text
    assert "  to: en\n" in backline("show", song["id"]).out
