"""Picking a path from a folder listing."""

import os
import re
from html import unescape

from tests.backline.console.test_stream import expect

ODD = '<b>"歌枠" 100% & #1'


def names(console, **asked):
    page = console.get("/folders", params=asked).text
    found = re.findall(r'class="(?:file|folder)" data-\w+="[^"]*">(.*?)</button>', page)
    return [unescape(each) for each in found]


def test_a_listing_has_folders_first_and_starts_at_the_nearest_folder(console, tmp_path):
    (folder := tmp_path / "recordings").mkdir()
    (folder / "z").mkdir()
    for name in ("B.flv", "a.flv", ".hidden", os.fsdecode(b"\xff.flv"), ODD):
        (folder / name).touch()
    everything = ["z", ODD, "a.flv", "B.flv"]

    for path in (folder, folder / "a.flv", folder / "gone" / ("x" * 999), f'"{folder}"'):
        assert names(console, path=str(path)) == everything
    assert names(console, path=str(folder), words="b.FLV") == ["B.flv"]
    assert console.get("/folders?path=%00~nobody&words=%ff").status_code == 200


def test_a_recording_and_a_repository_are_picked_without_typing(page, tmp_path, monkeypatch):
    (folder := tmp_path / "recordings" / ODD).mkdir(parents=True)
    for name in ("1.flv", "2.flv"):
        (folder / name).touch()
    monkeypatch.setenv("BACKLINE_RECORDER_FOLDERS", str(folder.parent))
    picker = page.get_by_role("dialog")

    def browse(form, name):
        page.locator(f'form[action="{form}"] .field:has([name="{name}"]) button').click()

    page.goto("/")
    page.locator('details:has(form[action="/streams"]) > summary').click()
    browse("/streams", "path")
    picker.get_by_role("button", name=ODD).click()
    picker.get_by_role("searchbox").fill("2")
    expect(picker.get_by_role("button", name="1.flv")).to_have_count(0)
    picker.get_by_role("button", name="2.flv").click()
    expect(page.locator('form[action="/streams"] [name="path"]')).to_have_value(f"{folder}/2.flv")

    page.locator('details:has(form[action="/tasks"]) > summary').click()
    browse("/tasks", "repo")
    expect(picker.get_by_role("button", name="1.flv")).to_be_hidden()
    picker.get_by_role("button", name="Choose this folder").click()
    expect(page.locator('[name="repo"]')).to_have_value(str(folder))


def test_a_link_from_another_site_opens_no_folder(console, tmp_path):
    (tmp_path / "a.flv").touch()
    followed = {"sec-fetch-mode": "navigate", "sec-fetch-site": "cross-site"}
    answer = console.get("/folders", params={"path": str(tmp_path)}, headers=followed)
    assert answer.status_code == 404 and "a.flv" not in answer.text
