"""Retry, cancel, dismiss and delete in the console, for one item and for a selection."""

import re
from html import unescape

from pipelines.core import commands
from pipelines.core.errors import Failure
from pipelines.stream_clips import lifecycle
from tests.backline.console.test_overview import listed, problem
from tests.backline.console.test_stream import expect, held
from tests.support.driver import verses
from tests.support.fakes.model_server import error
from tests.support.recordings import make_recording


def songs(backline, count, *flags, of="day"):
    files = [backline.write(verses(1, f"{of} {n}"), f"{of}{n}.lrc") for n in range(count)]
    return [item["id"] for item in backline.json("song", *files, *flags).items]


def form_of(page):
    """The fields that the confirmation page would send."""
    fields = {}
    for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text):
        fields.setdefault(name, []).append(unescape(value))
    return fields


def test_a_selection_is_canceled_retried_and_deleted_after_a_confirmation(page, backline):
    first, second, third = songs(backline, 3, "--detach")

    def confirm(button, effect, count):
        page.locator("#selection-bar").get_by_role("button", name=button).click()
        expect(page.locator(".effects")).to_contain_text(effect)
        page.get_by_role("button", name=f"Confirm for {count}").click()
        expect(page.locator("#notice")).to_contain_text(f"Done for {count}")

    page.goto("/")
    for item_id in (first, second):
        page.locator(f"#{item_id} input").check()
    confirm("Cancel", "a retry does the rest", 2)
    assert [backline.show(each)["state"] for each in (second, third)] == ["canceled", "queued"]
    page.get_by_label("Select all").check()
    confirm("Retry or resume", "This does not apply to it", 2)
    assert backline.show(first)["state"] == "queued"
    page.locator(f"#{third} input").check()
    confirm("Delete", "for good", 1)
    assert {item["id"] for item in backline.json("list").items} == {first, second}


def test_ticks_outlast_a_change_of_the_list(page, backline):
    ticked, other = songs(backline, 2, "--detach")
    page.goto("/")
    page.locator(f"#{ticked} input").check()
    backline("cancel", other)
    expect(page.locator(f"#{other}")).to_contain_text("Canceled")
    assert page.locator(f"#{ticked} input").is_checked()


def test_an_item_that_changed_after_the_confirmation_is_left_alone(console, backline):
    changed, same = songs(backline, 2, "--detach")
    backline("cancel", changed, same)
    asked = console.get("/selection", params={"do": "retry", "id": [changed, same, "song-gone"]})
    own_page = form_of(console.get(f"/items/{changed}"))
    backline("retry", changed, "--detach")

    done = console.post("/selection", data=form_of(asked)).text

    assert "Done for 1 item. Not for 1 item:" in done and f"{changed}: It has changed" in done
    assert backline.show(same)["state"] == "queued"
    stale = console.post(f"/items/{changed}/resume", data={"seen": own_page["seen"][0]})
    assert "It has changed" in problem(stale)


def test_retrying_all_that_failed_approves_nothing_and_skips_the_dismissed(
    console, backline, home, model, tmp_path
):
    model.script = lambda request: error(401)
    dismissed, failed = songs(backline, 2)
    review = held(home, [make_recording(tmp_path / "tones.flv", 20)])
    before = backline.show(review.id)["history"]
    overview = console.post(f"/items/{dismissed}/dismiss", data={"page": "/"})
    assert f'id="needs-{dismissed}"' not in overview.text and dismissed in listed(overview)

    console.post("/selection", data=form_of(console.get("/selection?do=retry-failed")))

    assert [backline.show(each)["state"] for each in (dismissed, failed)] == ["failed", "queued"]
    assert backline.show(review.id)["history"] == before


def test_an_open_page_says_when_its_item_was_deleted(page, backline):
    (song,) = songs(backline, 1, "--detach")
    page.goto(f"/items/{song}")
    backline("delete", song, "--yes")
    expect(page.locator("#problem")).to_contain_text("It may have been deleted")
    expect(page.locator("#offline")).to_be_hidden()


def test_a_plain_status_leads_and_filters(console, backline, model):
    (done,) = songs(backline, 1, of="done")
    backline("budget", "--per", "item", "--tokens", 1)
    (paused,) = songs(backline, 1, of="paused")
    queued, canceled = songs(backline, 2, "--detach")
    backline("cancel", canceled)

    for item_id, status, words in (
        (done, "done", "Done"),
        (paused, "waiting_for_budget", "Waiting for budget"),
        (queued, "queued", "Waiting its turn"),
        (canceled, "canceled", "Canceled"),
    ):
        assert listed(console.get("/", params={"status": status})) == [item_id]
        assert re.search(f'id="status".*>{words}<', console.get(f"/items/{item_id}").text)
    page = console.get(f"/items/{done}").text
    assert page.index("in other words") < page.index("Last failed step")
    assert "The budget is saved." in console.post("/budgets", data={"per": "item"}).text


def test_a_stream_that_stopped_as_asked_is_not_said_to_be_waiting(console, home, tones):
    stream = held(home, [tones])
    with home.store.write() as tx:
        lifecycle.save(tx, stream.id, pause="stopped", until="song_detect")

    assert stream.id not in console.get("/?status=waiting").text
    assert stream.id in console.get("/?status=ended").text


def test_a_selection_warns_of_what_an_items_own_button_would(console, home, tones):
    stream = held(home, [tones])
    with home.store.write() as tx:
        lifecycle.fail(tx, commands.lock(tx, stream), Failure("unclear_result", "No answer."))

    for address in (f"/items/{stream.id}", f"/selection?do=retry&id={stream.id}"):
        assert "may then be there twice" in console.get(address).text


def test_a_file_that_cannot_be_removed_does_not_stop_the_other_deletes(
    console, backline, home, monkeypatch
):
    def refuse(path):
        raise PermissionError(13, "It is open in another program", str(path))

    ids = songs(backline, 4, "--detach")
    for item_id in ids:
        (home.results / item_id).mkdir(parents=True)
    monkeypatch.setattr("pipelines.core.deletion.delete_tree", refuse)

    asked = console.get("/selection", params={"do": "delete", "id": ids[:2]})
    in_console = console.post("/selection", data=form_of(asked)).text
    in_terminal = backline("delete", *ids[2:], "--yes")

    assert listed(console.get("/")) == [] and in_terminal.code == 1
    for item_id in ids:
        assert f"{item_id} is deleted, but" in in_console + in_terminal.err
