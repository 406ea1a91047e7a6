"""A new user's first song and first stream, in Chromium under the real `up`, with no command."""

import pytest

from backline.console.app import create_app
from resources.translation import _, using_language
from tests.backline.console.test_stream import expect
from tests.support.fakes.model_server import KEY, ModelServer, completion, error, translated
from tests.support.recordings import ffmpeg, record_sound
from tests.support.shared_data import shared_data

STACK_MS = 300_000
LYRICS = "兎追いしかの山\n小鮒釣りしかの川"
SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 664}}


@pytest.fixture
def provider():
    def script(request):
        if request.line is None and "theme" not in str(request.body):
            return completion({"evidence": "", "title": "", "artist": "", "sure": False})
        return error(400) if server.is_broken and "小鮒" in (request.line or "") else None

    with ModelServer() as server:
        server.script, server.is_broken = script, True
        yield server


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    (folder := tmp_path / "录播").mkdir()
    ffmpeg("-i", shared_data("data/audio/song/mr_fancy_pants.mp3"), tmp_path / "song.wav")
    record_sound(folder / "歌回.flv", tmp_path / "song.wav")
    (folder / "broken.flv").write_bytes(b"FLV\x01" + bytes(4000))
    return folder


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("whisper")
@pytest.mark.parametrize(("locale", "screen"), [("zh-CN", "phone"), ("en", "desktop")])
def test_a_provider_a_song_and_a_stream_with_a_failure_of_each_and_a_delete(
    locale, screen, backline, browser, home, provider, recordings
):
    (language,) = (each for each in create_app(home, "").state.languages if each.tag == locale)
    address = f"http://127.0.0.1:{backline.up().console_port}"
    page = browser.new_page(base_url=address, locale=locale, viewport=SCREENS[screen])
    page.on("dialog", lambda dialog: dialog.accept())
    (home.path / "library").write_text("A file, where the clips' folder should be.")

    def press(label, within=page):
        within.get_by_role("button", name=_(label), exact=True).click()

    def reaches(status, state):
        expect(page.locator("#state")).to_have_text(state, timeout=STACK_MS)
        expect(page.locator("#status")).to_have_text(_(status), timeout=STACK_MS)
        assert page.evaluate("document.documentElement.scrollWidth") == SCREENS[screen]["width"]

    def advises(heading):
        expect(page.locator("#advice-heading")).to_have_text(_(heading), timeout=STACK_MS)

    def add_stream(name):
        page.goto("/")
        form = page.locator('details:has(form[action="/streams"])')
        form.locator("> summary").click()
        press("Browse…", form.locator('.field:has([name="path"])'))
        page.get_by_role("dialog").locator(f'[title="{backline.folder}"]').click()
        press(recordings.name, page.get_by_role("dialog"))
        press(name, page.get_by_role("dialog"))
        form.locator("button.primary").click()
        page.wait_for_url("**/items/stream-*")

    with using_language(language):
        page.goto("/")
        page.get_by_role("link", name=_("Set a provider")).click()
        page.locator("#preset").select_option(label=_("Another OpenAI-compatible service"))
        for name, value in (("url", provider.url), ("model", "test-model"), ("key", "sk-wrong")):
            page.locator(f'[name="{name}"]').fill(value)
        press("Test and save")
        expect(page.get_by_role("alert")).to_contain_text(_("The provider refused the key"))
        page.locator('[name="key"]').fill(KEY)
        press("Test and save")
        expect(page.locator("#notice")).to_have_text(_("Saved. The model answered a test."))

        page.locator('[name="lyrics"]').fill(LYRICS)
        page.locator('form[action="/songs"] button.primary').click()
        reaches("Needs you", "partial")
        provider.is_broken = False
        page.locator("#go-on button").click()
        reaches("Done", "succeeded")
        page.reload()
        expect(page.get_by_text(translated(LYRICS.split()[0])).first).to_be_in_viewport()

        add_stream("歌回.flv")
        advises("The songs wait for your review")
        page.locator("#approve button").click()
        reaches("Needs you", "failed_manual")
        (home.path / "library").unlink()
        page.locator("#go-on button").click()
        reaches("Done", "collection_synced")
        expect(page.locator(".clip")).to_have_count(1)

        add_stream("broken.flv")
        reaches("Needs you", "failed_manual")
        expect(page.locator("#go-on button")).to_have_count(0)
        press("Delete")
        page.wait_for_url(lambda url: "/items/" not in url)

    assert sorted(item["kind"] for item in backline.json("list").items) == ["song", "stream"]
    assert (recordings / "broken.flv").exists()
