"""Backline deploys itself from a scratch clone, with the shipped config and real installs.

python -m benchmarks.self_deploy
"""

import os
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from tests.support.driver import EXAMPLES, Backline, eventually, lines_in, verses
from tests.support.fakes.model_server import KEY, ModelServer
from tests.support.postgres import free_port
from tests.support.repositories import commit, git
from tests.support.supervised_site import Site, SteadyClient

PATIENCE_SECONDS = 1800
RUNTIME = "resources/runtime/__init__.py"


def deploy_twice(folder: Path, backline: Backline, model: ModelServer) -> bool:
    site, clone = Site(backline, folder), folder / "clone"
    git(folder, "clone", "--quiet", str(EXAMPLES.parent), str(clone))
    git(clone, "checkout", "--quiet", "-B", "main")
    site.config, site.port = clone / "examples" / "deploy" / "trial.toml", free_port()
    shipped = site.config.with_name("backline.toml").read_text("utf-8")
    short = f"port = {site.port}\nwindow_seconds = 10\nsample_seconds = 5"
    site.config.write_text(shipped.replace("port = 3000", short), "utf-8")

    def supervise() -> None:
        supervisor = site.supervise(wait=False)
        eventually(lambda: "Supervising" in supervisor.printed, PATIENCE_SECONDS, every=1)

    def deploy(name: str, files: dict[str, str]) -> str:
        commit(clone, files, name)
        before, began = len(model.requests), time.monotonic()
        item = backline.json("deploy", "main").item
        took, calls = time.monotonic() - began, len(model.requests) - before
        print(f"{name}: {item['state']} in {took:.0f} s, {calls} calls. {item['message']}")
        return str(item["state"])

    def answer_slowly(_request: object) -> None:
        model.released.wait(20)

    model.script, lines = answer_slowly, verses(80)
    supervise()
    song = backline.json("song", backline.write(lines), "--detach").item["id"]
    eventually(lambda: model.requests, PATIENCE_SECONDS)
    with SteadyClient(site, "/server_info", pause=1) as client:
        good = deploy("A good release", {"NEWS": "Nothing has changed."})
        site.supervisor.kill()
        supervise()
        # A candidate has no daemon, so only the window can find this.
        runtime = (clone / RUNTIME).read_text("utf-8")
        bad = deploy("A release with no daemon", {RUNTIME: runtime.replace("._daemon", ".demon")})
        was_in_flight = backline.show(song)["state"] == "running"
        model.released.set()
        item = site.reach(song, "succeeded", "partial", "failed", seconds=PATIENCE_SECONDS)
    longest = max(b - a for (a, _), (b, _) in pairwise(client.answers))
    twice = sum(times > 1 for times in Counter(model.asked).values())
    print(
        f"{len(client.failures)} of {len(client.answers)} requests failed, longest {longest:.0f} s"
    )
    print(f"The song took {len(item['run_ids'])} runs. {twice} calls were repeated.")
    is_whole = was_in_flight and lines_in(item, "succeeded") == lines
    is_reverted = (clone / RUNTIME).read_text("utf-8") == runtime
    is_clean = not (twice or client.failures)
    return (good, bad) == ("finalized", "rolled_back") and is_whole and is_reverted and is_clean


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ModelServer() as model:
        os.environ |= {
            "BACKLINE_HOME": str(Path(name) / "home"),
            "BACKLINE_TO": "de",
            "BACKLINE_CONCURRENCY": "1",
            "BACKLINE_MODEL": "test-model",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }
        backline = Backline(Path(name))
        try:
            is_met = deploy_twice(Path(name), backline, model)
        finally:
            backline.close()
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
