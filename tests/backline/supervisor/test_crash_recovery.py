"""The supervisor is killed in each state and inside each step, and started again."""

import pytest

from tests.support.driver import eventually, path_of
from tests.support.postgres import free_port
from tests.support.repositories import git
from tests.support.supervised_site import SteadyClient

# Some states last a millisecond, so the kill has to come from inside. The first process stands in
# for a service manager, and forks each supervisor so that the imports are paid for once.
KILLED_ONCE_AT_EACH_POINT = """\
import os, signal, sys
from pathlib import Path

from backline.supervisor import context, keeper_client, releases, rollback, serving
from pipelines.deploys.records import Deployment
from resources.git import Repository
from resources.home import open_home

del os.environ["PYTHONPATH"]  # The keeper is spared.

def die_after(owner, name):
    step = getattr(owner, name)

    def then_die(*args, **more):
        result = step(*args, **more)
        with open_home().store.read() as tx:
            for deployment in Deployment.find(tx):
                if not (point := Path("flags", f"{deployment.state} {name}")).exists():
                    point.touch()
                    os.kill(os.getpid(), 9)
        return result

    setattr(owner, name, then_die)

die_after(context.SupervisorContext, "move")
die_after(releases.Releases, "copy_database")
die_after(releases.Releases, "keep_only")
die_after(keeper_client.KeeperClient, "switch_to")
die_after(Repository, "revert")
die_after(Repository, "advance")
die_after(rollback, "_end")

def stop(*_):
    os.kill(child, 9)
    os._exit(0)

while child := os.fork():
    signal.signal(signal.SIGTERM, stop)
    if os.waitpid(child, 0)[1] != signal.SIGKILL:
        os._exit(0)
"""


@pytest.mark.parametrize(
    ("release", "end", "inside"),
    [
        ("v2", "finalized", {"cutover_in_progress switch_to"}),
        ("v2 forgets", "rolled_back", {"staged copy_database", "health_check_failed advance"}),
        ("v2", "rolled_back", {"rollback_in_progress revert", "rollback_in_progress advance"}),
    ],
    ids=["good", "path a", "path b"],
)
def test_it_finishes_with_one_live_release_and_no_orphan(site, backline, release, end, inside):
    is_path_b = (release, end) == ("v2", "rolled_back")
    site.configure(window_seconds=600 if is_path_b else 0.1, port=free_port())
    supervisor = site.supervise(with_faults=KILLED_ONCE_AT_EACH_POINT)
    site.release(release)
    deployment = backline.json("deploy", "main", "--detach").item["id"]

    def points():
        return {path.name for path in site.flags.glob("* *")}

    def served_after(point):
        eventually(lambda: point in points())
        eventually(lambda: supervisor.printed.count("Supervising") == len(points()) + 1)
        return site.get()

    with SteadyClient(site, pause=0.1) as client:
        if is_path_b:
            assert served_after("monitoring move") == "v2"
            site.flag("v2-sickens")
        assert served_after(f"{end} keep_only") == ("v2" if end == "finalized" else "v1")
    states = path_of(backline.show(deployment), "deployment")
    assert client.failures == []
    assert inside <= points() and {point.split()[0] for point in points()} == {"staged", *states}
    assert states[-1] == end and len(states) == len(set(states))
    assert len(site.checkouts()) == 1 and site.processes() == site.checkouts()
    assert git(site.repo, "log", "--format=%s").count("Revert") == (end == "rolled_back")
