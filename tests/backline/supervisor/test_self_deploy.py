"""Backline deploys a broken and a good version of itself while a song is being analysed."""

import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from pipelines.core import draining
from pipelines.deploys.config import load_config
from tests.support.driver import EXAMPLES, eventually, lines_in, verses
from tests.support.repositories import commit, git
from tests.support.supervised_site import SteadyClient

ROOT = EXAMPLES.parent
# `./run` would install all dependencies into each checkout. This one borrows the tests'.
RUN = f"""#!/bin/sh
unset PYTHONDONTWRITEBYTECODE
PYTHONPATH=$PWD exec {sys.executable} -P -c 'from backline.cli import main; main()' "$@"
"""


@pytest.mark.timeout(600)
def test_no_line_is_lost_or_paid_for_twice(site, home, backline, model, monkeypatch):
    packages = ("backline", "pipelines", "resources", "schedules", "sensors")
    source = (path for name in packages for path in (ROOT / name).rglob("*") if path.is_file())
    files = {
        str(path.relative_to(ROOT)): path.read_bytes() for path in source if path.suffix != ".pyc"
    }
    (site.repo / "run").touch(0o755)
    commit(site.repo, {**files, "run": RUN})
    shipped = tomllib.loads((EXAMPLES / "deploy" / "backline.toml").read_text())
    site.configure(**shipped | {"repo": "repo", "port": 0, "window_seconds": 0.1})
    monkeypatch.setenv("BACKLINE_CONCURRENCY", "2")
    monkeypatch.setenv("BACKLINE_CALL_SECONDS", "600")

    def answer_only_at_the_cutover(request):
        """So the song is under way throughout, and has calls in flight for the drain to save."""
        while not model.released.wait(0.5):
            with home.store.read() as tx:
                if draining.is_on(tx):
                    return

    model.script = answer_only_at_the_cutover
    site.supervise()
    lines = verses(40)
    song = backline.json("song", backline.write(lines), "--detach").item["id"]
    eventually(lambda: model.requests)

    with SteadyClient(site, "/server_info", pause=1) as client:
        commit(site.repo, {"sensors/dispatch.py": "import what_is_not_there\n"})
        broken = backline.json("deploy", "main").item
        commit(site.repo, {"release": "v2"})
        good = backline.json("deploy", "main").item
        asked = len(model.requests)
        model.released.set()
        site.reach(song, "succeeded", seconds=200)

    assert broken["state"] == "rolled_back" and broken["reason"] in ("process_alive", "http_health")
    assert (
        git(site.repo, "show", "main:sensors/dispatch.py")
        == files["sensors/dispatch.py"].decode().strip()
    )
    assert (good["state"], client.failures) == ("finalized", [])
    assert "sensor" in {sample["source"] for sample in good["samples"]}
    assert "canary sings" in Path(good["files"]["log"]).read_text()
    item = backline.show(song)
    assert asked < len(lines) and len(item["run_ids"]) == 2
    assert lines_in(item, "succeeded") == lines and set(Counter(model.asked).values()) == {1}
    assert [each["kind"] for each in backline.json("list").items].count("song") == 1


def test_the_shipped_configs_are_valid(site):
    for path in (EXAMPLES / "deploy").glob("*.toml"):
        site.configure(**tomllib.loads(path.read_text()) | {"repo": "repo"})
        assert load_config(site.config).repo == site.repo
