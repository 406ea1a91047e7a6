"""What a release offered, and what it stored, still works."""

import shutil
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from tests.releases import interface, make_home
from tests.support.console_server import serving
from tests.support.driver import verses
from tests.support.supervised_site import Site

HERE = make_home.HERE
VERSIONS = sorted(path.name[len("home-") : -len(".tar.xz")] for path in HERE.glob("home-*.tar.xz"))


def test_the_interface_is_the_recorded_one():
    recorded, offered = (HERE / "interface.txt").read_text().splitlines(), interface.offered()
    assert not set(recorded) - set(offered), "programs rely on these"
    assert offered == recorded, interface.__doc__


def test_this_version_has_stored_its_home():
    project = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]
    assert project["version"] in VERSIONS, make_home.__doc__


@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_home_opens_whole_and_its_work_is_finished(version, backline, model, tmp_path):
    site = Site(backline, tmp_path)
    shutil.rmtree(site.repo)
    make_home.unpack(HERE / f"home-{version}.tar.xz", tmp_path)
    agents = make_home.answer_everything(model)

    before = backline.json("list").items
    assert Counter((item["kind"], item["state"]) for item in before) == {
        ("song", "succeeded"): 1,
        ("song", "partial"): 1,
        ("song", "queued"): 1,
        ("stream", "songs_detected"): 1,
        ("task", "done"): 1,
        ("task", "blocked_pending_human"): 1,
        ("bug", "human_reported"): 1,
        ("bug", "bug_recorded"): 1,
        ("deploy", "finalized"): 1,
        ("deploy", "rolled_back"): 1,
        ("deploy", "candidate_starting"): 1,
    }
    assert not make_home.released_fields(version) - interface.json_fields(before)

    found = backline.json("list", "--search", "THE queue").items
    assert [(item["kind"], item["state"]) for item in found] == [("song", "queued")]

    if version != "0.1.0":  # An approval names the library's path, which unpacking has changed.
        stream = next(item for item in before if item["kind"] == "stream")
        assert backline.json("resume", stream["id"]).item["reason"] == "review"

    site.supervise()
    after = [backline.json("resume", item["id"]).item for item in before]

    ends = {"succeeded", "collection_synced", "done", "bug_recorded", "finalized", "rolled_back"}
    assert {item["state"] for item in after} == ends
    assert site.get() == "v4"
    assert sorted(filter(None, model.asked)) == sorted([verses(3)[1], *verses(2, "the queue")])
    assert agents.asked("Plan") == [] and '"release"' in agents.asked("Handover")[0]
    (song,) = next(item for item in after if item["kind"] == "stream")["songs"]
    assert song["title"] == "晴天" and Path(song["clip"]).is_file()


@pytest.mark.parametrize("version", [each for each in VERSIONS if each != "0.1.0"])
def test_a_released_home_keeps_what_people_decided(version, backline, tmp_path):
    make_home.unpack(HERE / f"home-{version}.tar.xz", tmp_path)

    songs = {item["title"]: item for item in backline.json("list").items if item["kind"] == "song"}

    assert songs["finished"]["lines"][0]["translation"] == make_home.CORRECTION
    assert songs["partial"]["dismissed"] and "deleted" not in songs


def test_a_task_that_an_old_release_finished_can_be_revised_and_merged(
    backline, model, tmp_path, request
):
    make_home.unpack(HERE / "home-0.1.0.tar.xz", tmp_path)
    tasks = {item["state"]: item for item in backline.json("list").items if item["kind"] == "task"}
    with serving(request.getfixturevalue("home")) as console:
        for item in tasks.values():
            assert console.get(f"/items/{item['id']}").status_code == 200
            assert backline("show", item["id"]).code == backline("logs", item["id"]).code == 0
    assert backline("merge", tasks["blocked_pending_human"]["id"]).code == 2

    item = backline.json("merge", tasks["done"]["id"]).item
    assert item["merged"] and model.requests == []
    assert backline.json("revise", item["id"], "Another", "--detach").item["revisions"] == [
        "Another"
    ]
