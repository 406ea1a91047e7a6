"""What stops a stream can be put right from its page."""

import shutil
import tomllib

import pytest

from pipelines.stream_clips import commands, lifecycle
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import STREAM_STEP, StepName, StreamStepState
from resources.publishers.bilibili.api import parse_cookies
from resources.store.machines import move
from tests.backline.console.streams import approve, held, problem, stored
from tests.support.fakes.bilibili_server import BilibiliServer
from tests.support.recordings import finished_a_minute_ago, make_recording

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

ONE_SONG = [{"start_ms": 0, "end_ms": 2000, "title": "One"}]


@pytest.fixture
def site(monkeypatch):
    with BilibiliServer() as site:
        monkeypatch.setenv("BACKLINE_BILIBILI_URL", site.url)
        yield site


@pytest.fixture
def cookies(site, tmp_path):
    """The text of the file that biliup writes."""
    return site.write_cookies(tmp_path / "cookies.json").read_text()


def settings_of(home):
    return tomllib.loads((home.path / "backline.toml").read_text("utf-8"))


def test_a_broken_recording_offers_no_retry(page, home, backline, tmp_path):
    (broken := tmp_path / "broken.flv").write_bytes(b"not a recording" * 99)
    item = commands.submit(home, StreamRequest(path=[broken]))
    backline.run_what_is_due("dispatch")

    page.goto(f"/items/{item.id}")

    expect(page.locator("#advice-heading")).to_have_text("This recording cannot be played")
    assert page.locator("#go-on button").count() == 0


def test_moved_parts_are_found_from_their_folder(page, console, home, backline, tmp_path):
    (old := tmp_path / "old").mkdir()
    parts = [make_recording(old / f"{n}.flv", 2, since=n) for n in (0, 30)]
    item = held(home, parts, songs=(), duration_ms=4000)
    new = old.rename(tmp_path / "new")
    (new / "30.flv").rename(new / "renamed.flv")
    approve(console, home, item, ONE_SONG)
    backline.run_what_is_due("dispatch")
    page.goto(f"/items/{item.id}")
    expect(page.locator("#advice-heading")).to_have_text("The recording has been moved")

    page.locator("[name=place]").fill(str(make_recording(tmp_path / "0.flv", 2, since=9)))
    page.get_by_role("button", name="Use it from there").click()
    expect(page.locator("#relocate .problem")).to_contain_text("0.flv is not in")
    page.locator("[name=place]").fill(str(new))
    page.get_by_role("button", name="Use it from there").click()
    expect(page.locator("#relocate")).to_have_count(0)
    backline.run_what_is_due("dispatch")

    shown = backline.show(item.id)
    assert shown["state"] == "collection_synced"
    assert shown["sources"] == [str(new / "0.flv"), str(new / "renamed.flv")]


def test_finding_a_recording_or_changing_options_approves_nothing(
    console, home, backline, tones, tmp_path
):
    item = held(home, [copy := tmp_path.joinpath("a.flv"), shutil.copy2(tones, copy)])
    moved = copy.rename(tmp_path / "b.flv")
    assert 'id="moved"' in console.get(f"/items/{item.id}").text

    page = console.post(f"/items/{item.id}/relocate", data={"place": str(moved)})
    console.post(f"/items/{item.id}/options", data={"fade": "1"})
    backline.run_what_is_due("dispatch")

    assert 'id="moved"' not in page.text
    assert (backline.show(item.id)["reason"], stored(home, item).request.fade) == ("review", 1)


def test_a_wrong_sound_track_and_a_changed_file_have_their_forms(console, home, backline, tmp_path):
    path = make_recording(tmp_path / "a.flv", 2)
    item = commands.submit(home, StreamRequest(path=[path], sound_track=3, fade=1))
    backline.run_what_is_due("dispatch")
    assert 'id="change-sound_track"' in console.get(f"/items/{item.id}").text

    console.post(f"/items/{item.id}/options", data={"sound_track": "1"})
    finished_a_minute_ago(make_recording(path, 3))
    backline.run_what_is_due("dispatch")
    assert 'id="add-as-new"' in console.get(f"/items/{item.id}").text
    new = console.post(f"/items/{item.id}/add-as-new").url.path.removeprefix("/items/")

    request = stored(home, type(item)(item.kind, new)).request
    assert new != item.id
    assert (request.sound_track, request.fade, request.hold) == (1, 1, "always")


def test_a_login_is_tested_kept_and_never_shown(console, home, site, cookies, tones):
    asked = {"path": str(tones), "publish": "bilibili", "review": "on", "hold": "doubtful"}
    assert "Log in to Bilibili first" in problem(console.post("/streams", data=asked))
    for wrong, cause in (
        ({"SESSDATA": "alone"}, "Both SESSDATA and bili_jct"),
        ({"SESSDATA": "old", "bili_jct": "old"}, "does not accept"),
    ):
        assert cause in problem(console.post("/stream-settings/login", data=wrong))

    page = console.post("/stream-settings/login", data={"cookies": cookies}).text

    assert "A login is stored" in page
    assert parse_cookies(cookies, "")["bili_jct"] not in page
    assert console.post("/streams", data=asked).status_code == 200
    console.post("/stream-settings/logout")
    assert "bilibili_cookies" not in settings_of(home)


def test_approving_asks_before_a_post_and_an_expired_login_is_renewed_on_the_page(
    page, console, home, backline, site, cookies, tones
):
    item = held(home, [tones], songs=())
    approve(console, home, item, ONE_SONG)
    backline.run_what_is_due("dispatch")
    console.post("/stream-settings/login", data={"cookies": cookies})
    console.post(f"/items/{item.id}/options", data={"publish": ["folder", "bilibili"]})
    backline.run_what_is_due("dispatch")
    (home.path / "backline.toml").write_text('bilibili_cookies = "SESSDATA=old; bili_jct=old"')
    page.goto(f"/items/{item.id}")

    with page.expect_event("dialog") as asked:
        page.locator("#approve button").click()
    assert "posts on Bilibili, where everyone can see it" in asked.value.message
    expect(page.locator("#said")).to_have_text("Approved.")
    backline.run_what_is_due("dispatch")
    expect(page.locator("#advice-heading")).to_have_text("The Bilibili login has expired")
    for name in ("SESSDATA", "bili_jct"):
        page.get_by_label(name).fill(parse_cookies(cookies, "")[name])
    page.get_by_role("button", name="Log in and continue").click()
    expect(page.locator("#log-in")).to_have_count(0)
    backline.run_what_is_due("dispatch")

    assert stored(home, item).bvid


def test_a_stream_that_bilibili_stops_can_be_finished_without_it(
    console, home, backline, site, tones, monkeypatch
):
    monkeypatch.setenv("BACKLINE_BILIBILI_COOKIES", "SESSDATA=old; bili_jct=old")
    item = held(home, [tones], songs=())
    console.post(f"/items/{item.id}/options", data={"publish": "bilibili"})
    approve(console, home, item, ONE_SONG)
    backline.run_what_is_due("dispatch")
    assert 'id="give-up"' in console.get(f"/items/{item.id}").text

    console.post(f"/items/{item.id}/options", data={"publish": "folder"})
    backline.run_what_is_due("dispatch")
    approve(console, home, item, ONE_SONG)
    backline.run_what_is_due("dispatch")

    shown = backline.show(item.id)
    assert (shown["state"], shown["destinations"]) == ("collection_synced", ["folder"])


def test_the_settings_change_only_what_was_changed(console, home):
    (home.path / "backline.toml").write_text(
        'whisper_url = "http://127.0.0.1:1/v1"\nwhisper_key = "secret"\n'
        '[bilibili]\ncollection_b = 7\ntags = ["a", "b"]\nprivate = true\n'
        '[bilibili.streamers.Mika]\ntitle = "Mika"\n'
    )
    form = {"collection_b": "7", "tags": "a, b", "source": "a live stream", "title": "{date} 歌切"}

    assert "placeholders" in problem(
        console.post("/stream-settings/posting", data={"title": "{x}"})
    )
    assert "secret" not in console.post("/stream-settings/posting", data=form).text
    console.post("/stream-settings/speech", data={"whisper_url": "http://127.0.0.1:2/v1"})

    assert settings_of(home) == {
        "whisper_url": "http://127.0.0.1:2/v1",
        "bilibili": {
            "collection_b": 7,
            "tags": ["a", "b"],
            "source": "a live stream",
            "original": False,
            "title": "{date} 歌切",
            "streamers": {"Mika": {"title": "Mika"}},
        },
    }


def test_the_progress_names_its_step_in_the_readers_language(console, home, tones):
    item = held(home, [tones])
    split = lifecycle.step_id(item.id, StepName.SPLIT)
    with home.store.write() as tx:
        lifecycle.save(tx, item.id, pause=None)
        move(tx, STREAM_STEP, split, StreamStepState.PENDING, StreamStepState.RUNNING)
        tx.execute(STREAM_STEP.table.update().filter_by(id=split).values(progress=0.5))

    page = console.get(f"/items/{item.id}", headers={"Accept-Language": "zh-CN"})

    assert "</progress> 剪出切片 50%" in page.text
