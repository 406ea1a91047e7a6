"""A song's page and the budgets, in Chromium."""

from playwright.sync_api import expect

from tests.support.driver import EXAMPLES, verses
from tests.support.fakes.model_server import translated
from tests.support.tones import tone


def test_a_line_is_corrected_and_asked_again_and_every_export_downloads(
    page, console, backline, model
):
    item = backline.json("song", EXAMPLES / "furusato.lrc").item
    page.goto(f"/items/{item['id']}")
    line = page.locator("#line-2")
    assert line.locator("rt").count() and translated(item["lines"][1]["text"]) in line.inner_text()
    line.locator("summary").press("Enter")
    line.get_by_role("button", name="Correct").click()
    assert "Change the translation" in line.get_by_role("alert").inner_text()
    line.get_by_label("Translation").fill("<b>that river</b>")
    page.keyboard.press("Enter")
    line.get_by_text("corrected", exact=True).wait_for()
    assert backline.show(item["id"])["lines"][1]["corrected"] == ["translation"]

    for link in page.locator("#exports a").all():
        export = console.get(link.get_attribute("href"))
        assert export.status_code == 200 and "attachment" in export.headers["content-disposition"]
    assert "that river" in console.get(f"/items/{item['id']}/exports/srt").text
    assert console.get(f"/items/{item['id']}/exports/pdf").status_code == 404

    line.get_by_role("button", name="Undo my translation").click()
    line.get_by_text("corrected", exact=True).wait_for(state="detached")
    model.behave()
    line.get_by_label("A hint for the model").fill("It is about fish.")
    line.get_by_role("button", name="Ask again").click()
    page.locator("#state").get_by_text("queued").wait_for()
    backline.run_what_is_due("dispatch")
    page.locator("#state").get_by_text("succeeded").wait_for()
    assert "It is about fish." in str(model.requests[0].body)


def test_an_uploaded_recording_plays_along_and_a_time_is_taken_from_it(page, console, backline):
    page.goto("/")
    form = page.locator('form[action="/songs"]')
    form.evaluate("form => form.closest('details')?.setAttribute('open', '')")
    form.get_by_label("A lyric file", exact=True).set_input_files(backline.write(verses(2)))
    form.get_by_label("Its recording").set_input_files(tone(backline.folder / "song.mp3"))
    form.get_by_role("button", name="Analyse").click()
    page.get_by_label("Loop line 1").click()
    backline.run_what_is_due("dispatch")
    page.locator("#state").get_by_text("succeeded").wait_for()
    expect(page.get_by_label("Loop line 1")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#line-1")).to_have_attribute("aria-current", "true")

    page.locator("audio").evaluate("audio => { audio.pause(); audio.currentTime = 10.75 }")
    line = page.locator("#line-2")
    expect(line).to_have_attribute("aria-current", "true")
    line.locator("summary").click()
    line.get_by_label("Start where the player is").click()
    line.get_by_role("button", name="Set time").click()
    expect(line).to_have_attribute("data-start", "10750")
    line.get_by_role("button", name="Not sung").click()
    line.locator("summary").get_by_text("not sung", exact=True).wait_for()
    assert [each["sung"] for each in backline.only_item()["lines"]] == [True, False]


def test_a_recording_that_is_no_audio_is_refused_by_its_name(console, backline):
    sent = {"data": {"lyrics": "la la la"}, "files": {"recording": ("cover.png", b"\x89PNG")}}
    refused = console.post("/songs", **sent)
    assert refused.status_code == 400 and "cover.png is not audio" in refused.text


def test_a_long_song_is_shown_in_pages(console, backline):
    item = backline.json("song", backline.write(verses(101)), "--detach").item
    assert "verse 0101" not in console.get(f"/items/{item['id']}?page=x").text
    assert "verse 0101" in console.get(f"/items/{item['id']}?page=2").text


def test_a_limit_is_set_and_removed_and_a_wrong_one_changes_nothing(console, backline, model):
    def limit_per_day():
        return next(each for each in backline.json("budget").items if each["per"] == "day")[
            "tokens"
        ]

    backline("song", backline.write(verses(1)))
    page = console.post("/budgets", data={"per": "day", "tokens": "1200", "usd": ""}).text
    assert limit_per_day() == 1200 and "25% used" in page and "<rect" in page
    for wrong in (
        {"tokens": "many"},
        {"tokens": "-1"},
        {"tokens": "nan"},
        {"usd": "5"},
        {"per": "week"},
    ):
        assert console.post("/budgets", data={"per": "day"} | wrong).status_code == 400
    assert limit_per_day() == 1200
    console.post("/budgets", data={"per": "day"})
    assert limit_per_day() is None


def test_an_uploaded_ttml_file_becomes_a_song(page, backline):
    ttml = b'<tt xmlns="http://www.w3.org/ns/ttml"><body><p begin="5s">How sweet</p></body></tt>'
    page.goto("/")
    upload = page.locator("form[action='/songs'] input[name=file]")
    upload.set_input_files({"name": "grace.ttml", "mimeType": "text/xml", "buffer": ttml})
    upload.evaluate("input => input.form.requestSubmit()")
    page.locator("#state").get_by_text("queued").wait_for()
    song = backline.only_item()
    assert (song["title"], song["lines"][0]["start_ms"]) == ("grace", 5000)


def test_a_split_a_meaning_and_a_note_are_saved_together(page, backline):
    item = backline.json("song", backline.write(["ここではきものを脱いで走った"])).item
    page.goto(f"/items/{item['id']}")
    line = page.locator("#line-1")
    line.locator("summary").press("Enter")
    line.get_by_label("Word split").fill("ここ/で/はきもの/を/脱いで/走った")
    line.get_by_label("A word").fill("はきもの")
    line.get_by_label("Its meaning").fill("shoes")
    line.get_by_label("A note").fill("A pun.")
    line.get_by_role("button", name="Save").click()
    line.get_by_text("corrected", exact=True).wait_for()

    (saved,) = backline.show(item["id"])["lines"]
    shoes = saved["words"][2]
    assert saved["corrected"] == ["meaning", "note", "split"]
    assert (shoes["romanization"], shoes["meaning"]) == ("hakimono", "shoes")
