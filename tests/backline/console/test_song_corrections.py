"""Corrections of a line in Chromium: undoing one, two tabs, and a page that changes."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def song(backline, model):
    return backline.json("song", backline.write(["忘れがたき故郷"])).item["id"]


def open_line(page, song):
    page.goto(f"/items/{song}")
    page.locator("#line-1 summary").click()
    return page.locator("#line-1")


def test_each_correction_is_undone_by_its_own_button(page, backline, song):
    backline("correct", song, "1", "--translation", "mine", "--note", "old", "--start", "2")
    backline("correct", song, "1", "--word", "故郷", "--reading", "こきょう", "--meaning", "home")
    line = open_line(page, song)
    left = ["translation", "reading", "meaning", "note", "time"]
    for part in ("reading", "time", "translation", "note", "meaning"):
        of_word = " of 故郷" * (part in ("reading", "meaning"))
        button = line.get_by_role("button", name=f"Undo my {part}{of_word}")
        button.click()
        button.wait_for(state="detached")
        left.remove(part)
        assert backline.show(song)["lines"][0]["corrected"] == left
    assert backline("correct", song, "1", "--undo", "note").code == 2


def test_another_tabs_correction_is_not_replaced_unseen(page, console, backline, song):
    line = open_line(page, song)
    line.get_by_label("Translation").fill("from this tab")
    other = {"translation": "from the other tab", "reading": "わすれがたきこきょう", "seen": ""}
    assert console.post(f"/items/{song}/lines/1/correct", data=other).status_code == 200
    line.get_by_role("button", name="Undo my translation").wait_for()

    line.get_by_role("button", name="Correct", exact=True).click()
    expect(line.get_by_role("alert")).to_contain_text("from the other tab")
    assert backline.show(song)["lines"][0]["translation"] == "from the other tab"
    line.get_by_role("button", name="Correct", exact=True).click()
    expect(line.locator(".meant")).to_contain_text("from this tab")
    assert backline.show(song)["lines"][0]["reading"] == other["reading"]


def test_typing_outlasts_an_update_of_the_page_an_undo_and_a_reload(page, backline, song):
    line = open_line(page, song)
    line.get_by_label("A hint for the model").fill("a hint")
    line.get_by_label("Translation").fill("half a")
    backline("correct", song, "1", "--unsung")
    undo = line.get_by_role("button", name="Undo my time")
    undo.wait_for()
    page.keyboard.type(" thought")
    undo.click()
    undo.wait_for(state="detached")
    page.reload()
    expect(line.get_by_label("A hint for the model")).to_have_value("a hint")
    line.get_by_role("button", name="Correct", exact=True).click()
    expect(line.locator(".meant")).to_contain_text("half a thought")


def test_the_lyrics_are_on_a_phones_first_screen(page, song):
    page.set_viewport_size({"width": 390, "height": 664})
    page.goto(f"/items/{song}")
    expect(page.locator("#line-1")).to_be_in_viewport(ratio=1)
