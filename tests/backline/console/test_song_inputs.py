"""The song form uses each input or refuses it, in any mix."""

import html
import re

import pytest
from playwright.sync_api import expect

from pipelines.song_analysis.request import SongRequest
from tests.backline.console.test_tasks import work
from tests.pipelines.song_analysis.test_other_recordings import recording  # noqa: F401
from tests.support.driver import verses
from tests.support.tones import tone

CHINESE = {"Accept-Language": "zh-CN"}


def song_of(backline, address):
    return backline.show(str(address).rsplit("/", 1)[1])


def song_form(page):
    form = page.locator('form[action="/songs"]')
    form.evaluate("form => form.closest('details').open = true")
    return form


def test_lyrics_pasted_after_going_back_are_a_new_song_with_nothing_of_the_first(
    page, console, backline
):
    page.goto("/")
    form = song_form(page)
    form.get_by_label("A lyric file", exact=True).set_input_files(backline.write(verses(2)))
    form.get_by_label("Its recording").set_input_files(tone(backline.folder / "song.mp3"))
    form.get_by_text("More options").click()
    form.get_by_label("Title").fill("The first")
    form.get_by_role("button", name="Analyse").click()
    page.wait_for_url("**/items/*")
    assert song_of(backline, page.url)["title"] == "The first"

    page.go_back()
    song_form(page).get_by_label("Or paste the lyrics").fill("Row your boat\nGently down")
    form.get_by_role("button", name="Analyse").click()
    page.wait_for_url("**/items/*")
    second = song_of(backline, page.url)
    assert (second["title"], second["lines"][1]["text"]) == ("Row your boat", "Gently down")
    assert console.get(f"/items/{second['id']}/audio").status_code == 404


def test_a_file_and_a_paste_are_refused_together_and_the_file_can_be_removed(page, backline):
    page.goto("/")
    form = song_form(page)
    file = backline.write(verses(2))
    form.get_by_label("A lyric file", exact=True).set_input_files(file)
    form.get_by_label("Or paste the lyrics").fill("Row your boat")
    form.get_by_role("button", name="Analyse").click()
    expect(form.get_by_role("alert")).to_contain_text(f"{file.name} and the pasted text")
    form.get_by_role("button", name="Remove").click()
    form.get_by_role("button", name="Analyse").click()
    page.wait_for_url("**/items/*")
    assert backline.only_item()["title"] == "Row your boat"


@pytest.mark.parametrize(
    ("inputs", "refusal"),
    [
        ({"file", "path"}, "two sets of lyrics"),
        ({"lyrics", "path"}, "two sets of lyrics"),
        ({"lyrics", "recording", "audio"}, "two recordings"),
        ({"lyrics", "glossary", "glossary_file"}, "two glossaries"),
        ({"lyrics", "align"}, "untick"),
        ({"lyrics", "instructions"}, "need a model"),
    ],
)
def test_inputs_that_cannot_all_be_used_are_refused(console, backline, inputs, refusal):
    lyrics, sound = backline.write(verses(1)), tone(backline.folder / "song.mp3")
    typed = {"lyrics": "la la", "path": lyrics, "audio": sound, "glossary": lyrics, "align": "on"}
    typed["instructions"] = "Keep it formal."
    uploads = {"file": lyrics, "recording": sound, "glossary_file": lyrics}
    answer = console.post(
        "/songs",
        data={name: str(value) for name, value in typed.items() if name in inputs},
        files={name: (p.name, p.read_bytes()) for name, p in uploads.items() if name in inputs},
    )
    assert answer.status_code == 400 and refusal in answer.text
    assert backline.json("list").items == []


@pytest.mark.parametrize("field", ["file", "recording", "path", "audio"])
def test_audio_in_any_field_is_the_recording_of_pasted_lyrics(console, backline, field):
    sound, data = tone(backline.folder / "song.mp3"), {"lyrics": "Row your boat"}
    if field in ("path", "audio"):
        answer = console.post("/songs", data=data | {field: str(sound)})
    else:
        answer = console.post("/songs", data=data, files={field: (sound.name, sound.read_bytes())})
    assert song_of(backline, answer.url)["lines"][0]["text"] == "Row your boat"
    assert console.get(f"{answer.url}/audio").content == sound.read_bytes()


def test_an_uploaded_glossary_reaches_the_model_and_a_bad_one_is_named(console, backline, model):
    def post(text):
        glossary = {"glossary_file": ("术语.txt", text.encode())}
        return console.post("/songs", data={"lyrics": "Row your boat"}, files=glossary)

    assert "术语.txt, line 2" in post("boat = 小舟\nriver").text
    post("boat = 小舟")
    backline.run_what_is_due("dispatch")
    assert "小舟" in str(model.requests[0].body)


def test_a_song_without_a_model_is_translated_once_there_is_one(console, backline, request):
    glossary = {"glossary_file": ("terms.txt", b"boat = skiff")}
    first = console.post("/songs", data={"lyrics": "Row your boat", "title": "Row"}, files=glossary)
    assert "Set a provider" in first.text
    model = request.getfixturevalue("model")
    second = console.post(f"{first.url}/translate")
    backline.run_what_is_due("dispatch")
    song = song_of(backline, second.url)
    assert song["title"] == "Row" and song["lines"][0]["translation"]
    assert "skiff" in str(model.requests[0].body)


def test_a_title_renames_the_song_that_the_lyrics_made_before(console, backline):
    first = console.post("/songs", data={"lyrics": "Row your boat"})
    again = console.post("/songs", data={"lyrics": "Row your boat", "title": "划船歌"})
    console.post("/songs", data={"lyrics": "Row your boat"})
    assert again.url == first.url and backline.only_item()["title"] == "划船歌"


def test_the_target_language_starts_as_the_settings_or_else_the_pages(console, monkeypatch):
    monkeypatch.delenv("BACKLINE_TO", raising=False)
    assert '<option value="zh" selected>中文<' in console.get("/", headers=CHINESE).text
    monkeypatch.setenv("BACKLINE_TO", "German")
    assert '<option value="de" selected>德语<' in console.get("/", headers=CHINESE).text
    monkeypatch.setenv("BACKLINE_TO", "no such language")
    assert console.get("/").status_code == 200


def test_refusals_and_stored_warnings_name_fields_in_the_readers_language(console, backline):
    wrong = {"files": {"file": ("a.lrc", "歌".encode())}, "data": {"encoding": "ascii"}}
    assert "Give another “Encoding”" in console.post("/songs", **wrong).text
    assert "a.lrc：不是有效的 ascii 文本" in console.post("/songs", **wrong, headers=CHINESE).text

    lyrics = "[offset:soon]\n[00:01.00]作词：某人\n[00:05.00]Row your boat"
    answer = console.post("/songs", data={"lyrics": lyrics}, headers=CHINESE)
    assert "第 1 行的时间偏移不是数字" in answer.text and "制作人员信息" in answer.text
    (stored,) = song_of(backline, answer.url)["warnings"]
    assert stored.isascii() and stored in html.unescape(console.get(answer.url).text)


def test_a_song_without_times_says_so_and_is_timed_from_its_page(page, backline, recording):  # noqa: F811
    def press(button, audio=None):
        if audio:
            page.locator("#recording input").set_input_files(audio)
        page.get_by_role("button", name=button).click()
        page.locator("#state", has_text="queued").wait_for()
        work(backline)

    (untimed := backline.folder / "a.txt").write_text("one for the money\ntwo for the show")
    page.goto(f"/items/{backline.json('song', untimed).item['id']}")
    expect(page.locator("#no-times")).to_contain_text("these lyrics have no times")
    page.get_by_role("button", name="Time the lines").click()
    expect(page.get_by_role("alert")).to_contain_text("recording first")

    press("Time the lines", recording("without words.mp3", 2))
    page.get_by_role("link", name="Choose another recording").wait_for()
    press("Go on without timing")
    page.locator("#state", has_text="succeeded").wait_for()
    press("Time the lines", recording("song.mp3", 5))
    page.get_by_role("link", name="Subtitles (SRT)").wait_for()
    assert [line["start_ms"] for line in backline.only_item()["lines"]] == [1000, 3000]


def test_a_recording_to_play_along_leaves_a_canceled_song_canceled(console, backline):
    song = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    backline("cancel", song)
    sound = {"recording": ("song.mp3", tone(backline.folder / "song.mp3").read_bytes())}
    assert "<audio" in console.post(f"/songs/{song}/recording", files=sound).text
    assert backline.only_item()["state"] == "canceled"


def test_the_form_has_every_field_of_its_request(console):
    form = re.search(r'<form[^>]*action="/songs".*?</form>', console.get("/").text, re.DOTALL)[0]
    assert all(f'name="{each.name}"' in form for each in SongRequest.inputs())
    assert not re.search(r"--[a-z]", form)
