import pytest
from playwright.sync_api import expect

from pipelines.song_analysis.exports import render
from tests.pipelines.song_analysis.exports.songs import (
    furusato,
    line,
    line_of,
    saying_everywhere,
    song,
    word,
)
from tests.support.browser import chromium
from tests.support.tones import tone

INVISIBLE = "rgba(0, 0, 0, 0)"
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_sheet(browser, tmp_path):
    """Opens a sheet from disk. Any error in the page or call to the network fails the test."""
    problems = []

    def open_sheet(song, audio=None, **device):
        path = tmp_path / "sheet.html"
        path.write_bytes(render(song, "html", audio=audio))
        page = browser.new_page(reduced_motion="reduce", **device)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("request", lambda request: request.url[:4] == "http" and problems.append(request))
        page.goto(path.as_uri())
        return page

    yield open_sheet
    for context in browser.contexts:
        context.close()
    assert problems == []


def seek(page, seconds):
    page.locator("audio").evaluate("(audio, to) => { audio.currentTime = to }", seconds)


def test_readings_stand_over_the_kanji_in_the_songs_language(open_sheet):
    page = open_sheet(furusato())
    expect(page.locator(".line").first.locator("ruby:lang(ja)")).to_have_text(
        ["兎うさぎ", "追お", "山やま"]
    )
    expect(page.locator(".translation:lang(en)")).to_have_count(3)
    expect(page.locator(".summary")).to_contain_text("It ends each verse.")


def test_a_meaning_opens_on_hover_and_on_keyboard_focus(open_sheet):
    page = open_sheet(furusato())
    card = page.get_by_role("tooltip")
    page.locator(".word", has_text="山").hover()
    expect(card).to_contain_text("mountain")
    page.locator("h1").hover()
    expect(card).to_be_hidden()
    page.locator(".word").first.focus()
    page.keyboard.press("Tab")
    expect(card).to_contain_text("to chase")
    page.keyboard.press("Escape")
    expect(card).to_be_hidden()


def test_on_a_phone_a_tap_opens_a_meaning_and_nothing_leaves_the_screen(open_sheet):
    words = [word("山", "やま", meaning="a mountain " * 9)] * 11
    page = open_sheet(song(line_of(*words, translation="x" * 300), title="y" * 90), **PHONE)
    page.locator(".word").last.tap()
    expect(page.get_by_role("tooltip")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.locator("h1").tap()
    expect(page.get_by_role("tooltip")).to_be_hidden()


@pytest.mark.parametrize(
    ("switch", "part"),
    [
        ("Readings", "rt"),
        ("Romanisation", ".romanization span"),
        ("Translations", ".translation span"),
        ("Notes", "[data-part=notes] span"),
    ],
)
def test_a_part_can_be_hidden_and_peeked_at_one_place_at_a_time(open_sheet, switch, part):
    page = open_sheet(furusato())
    first, last = page.locator(part).first, page.locator(part).last
    page.get_by_label(switch).uncheck()
    expect(first).to_have_css("color", INVISIBLE)
    first.click()
    expect(first).not_to_have_css("color", INVISIBLE)
    expect(last).to_have_css("color", INVISIBLE)


def test_the_keyboard_can_peek_too(open_sheet):
    page = open_sheet(furusato())
    page.get_by_label("Translations").uncheck()
    page.locator(".translation").first.press("Enter")
    expect(page.locator(".translation span").first).not_to_have_css("color", INVISIBLE)


def test_pinyin_is_not_repeated_under_the_line(open_sheet):
    flower = line_of(word("好", "hǎo"), word("花", "huā"), romanization="hǎo huā")
    page = open_sheet(song(flower, language="zh", model=None))
    expect(page.locator("rt")).to_have_text(["hǎo", "huā"])
    expect(page.locator(".switches label")).to_have_text(["Readings"])


def test_a_right_to_left_translation_runs_right_to_left(open_sheet):
    page = open_sheet(song(line("山", translation="جبل عال"), to="ar"))
    expect(page.locator(".translation:lang(ar)")).to_have_css("direction", "rtl")


def test_markup_in_a_lyric_or_a_reply_stays_text(open_sheet):
    text = '"></title><script>document.title = 1</script><img src=x>{{ 7 * 7 }}'
    page = open_sheet(saying_everywhere(text))
    page.locator(".word").first.focus()
    expect(page.get_by_role("tooltip")).to_contain_text(text)
    expect(page.locator(".translation")).to_have_text(text)
    expect(page.locator("script, img")).to_have_count(1)


def test_print_shows_the_meanings_and_no_controls(open_sheet):
    page = open_sheet(furusato(), color_scheme="dark")
    expect(page.get_by_text("rabbit", exact=True)).to_be_hidden()
    page.emulate_media(media="print")
    expect(page.get_by_text("rabbit", exact=True)).to_be_visible()
    expect(page.locator(".switches")).to_be_hidden()
    expect(page.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_word_list_works_without_javascript(open_sheet):
    page = open_sheet(furusato(), java_script_enabled=False)
    page.get_by_label("Words").check()
    expect(page.get_by_text("rabbit", exact=True)).to_be_visible()


@pytest.mark.parametrize("kind", ["mp3", "m4a", "aac", "ogg", "flac", "wav", "webm"])
def test_a_click_plays_from_that_line(open_sheet, tmp_path, kind):
    two = song(line("山", 0), line("川", 5000))
    page = open_sheet(two, tone(tmp_path / f"song.{kind}"))
    page.get_by_label("Play from line 2").click()
    expect(page.locator("[aria-current] .lyric")).to_have_text("川")
    expect(page.locator("audio")).to_have_js_property("readyState", 4)
    assert page.locator("audio").evaluate("audio => !audio.paused && audio.currentTime >= 5")


def test_a_looped_line_repeats_until_it_is_switched_off(open_sheet, tmp_path):
    three = song(line("山", 0), line("川", 5000), line("海", 5400))
    page = open_sheet(three, tone(tmp_path / "song.mp3"))
    audio, loop = page.locator("audio"), page.get_by_label("Loop line 2")
    three_more_starts = """audio => new Promise((done) => {
      const times = [];
      audio.addEventListener("seeked", () => times.push(audio.currentTime) === 3 && done(times));
    })"""
    loop.click()
    assert all(4.7 < time < 5.4 for time in audio.evaluate(three_more_starts))
    expect(loop).to_have_attribute("aria-pressed", "true")
    expect(page.locator("[aria-current] .lyric")).to_have_text("川")
    loop.click()
    expect(page.locator("[aria-current] .lyric")).to_have_text("海")


def test_a_time_is_fixed_in_the_sheet_which_gives_the_command_to_keep_it(open_sheet, tmp_path):
    two = song(line("山", 0), line("川", 5000))
    page = open_sheet(two, tone(tmp_path / "song.mp3"))
    page.get_by_label("Play from line 2").click()
    page.get_by_label("Fix times").check()
    page.get_by_label("An earlier start").click(click_count=2)
    page.reload()
    page.get_by_label("Fix times").check()
    expect(page.locator("code")).to_have_text(f"backline correct {two.id} 2 --start 0:04.60")
    page.get_by_label("Play from line 2").click()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("code")).to_be_hidden()
    expect(page.get_by_label("Play from line 2")).to_have_text("0:05")


def test_looking_a_word_up_leaves_the_music_alone(open_sheet, tmp_path):
    page = open_sheet(furusato(), tone(tmp_path / "song.mp3"))
    page.locator(".word").last.click()
    assert page.locator("audio").evaluate("audio => [audio.paused, audio.currentTime]") == [True, 0]


def test_the_page_follows_the_music_until_told_not_to(open_sheet, tmp_path):
    long = song(*(line(f"line {n}", n * 200) for n in range(50)))
    page = open_sheet(long, tone(tmp_path / "song.mp3"))
    sung = page.locator("[aria-current] .lyric")
    seek(page, 9.1)
    expect(sung).to_have_text("line 45")
    expect(sung).to_be_in_viewport()
    page.get_by_label("Follow").uncheck()
    seek(page, 0.3)
    expect(sung).to_have_text("line 1")
    expect(sung).not_to_be_in_viewport()


def test_audio_that_the_browser_cannot_decode_is_reported_on_the_page(open_sheet, tmp_path):
    (tmp_path / "song.ogg").write_bytes(b"OggS" + bytes(500))
    page = open_sheet(furusato(), tmp_path / "song.ogg")
    expect(page.get_by_role("alert")).to_contain_text("cannot play")
