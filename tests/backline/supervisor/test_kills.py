"""The supervisor is killed on entering each state, and started again."""

import itertools

import pytest

from tests.driver import eventually, path_of
from tests.repositories import git

# Some states last a millisecond, so the kill has to come from inside.
KILL_AFTER_EACH_MOVE = """\
import os, sys

if "supervise" in sys.argv:
    from backline.supervisor import context, rollback

    def dying_after(step):
        def then_die(*args, **more):
            step(*args, **more)
            os.kill(os.getpid(), 9)

        return then_die

    context.Context.move = dying_after(context.Context.move)
    rollback._end = dying_after(rollback._end)
    from resources.git import Repository

    Repository.advance = dying_after(Repository.advance)
"""


@pytest.mark.parametrize(
    ("release", "end", "serving", "kills"),
    [
        ("v2", "finalized", "v2", 8),
        ("v2 forgets", "rolled_back", "v1", 5),
        ("v2", "rolled_back", "v1", 4),
    ],
    ids=["good", "path a", "path b"],
)
def test_it_finishes_with_one_live_release_and_no_orphan(
    site, backline, monkeypatch, tmp_path, release, end, serving, kills
):
    is_path_b = (release, end) == ("v2", "rolled_back")
    site.configure(window_seconds=600 if is_path_b else 0.3)
    site.flag("v2-pauses-install", on=True)
    site.supervise()
    deployment = site.begin(release, "candidate_starting")
    if is_path_b:
        site.flag("v2-pauses-install", on=False)
        site.reach(deployment, "monitoring")
    site.supervisor.kill()
    (site.flags / "v2-pauses-install").unlink(missing_ok=True)

    (tmp_path / "faults").mkdir()
    (tmp_path / "faults" / "sitecustomize.py").write_text(KILL_AFTER_EACH_MOVE)
    with monkeypatch.context() as faulty:
        faulty.setenv("PYTHONPATH", str(tmp_path / "faults"))
        for count in itertools.count(1):
            if is_path_b and count == 1:
                supervisor = site.supervise()
                assert site.get() == "v2"
                site.flag("v2-sickens")
            else:
                supervisor = backline.start("supervise", site.config)
            assert supervisor.finish().code == -9, supervisor.printed
            if backline.show(deployment)["state"] == end:
                break
    assert count + (not is_path_b) == kills

    site.supervise()
    states = path_of(backline.show(deployment), "deployment")
    assert site.get() == serving and len(states) == len(set(states))
    eventually(lambda: len(site.checkouts()) == 1)
    assert site.processes() == site.checkouts()
    assert git(site.repo, "log", "--format=%s").count("Revert") == (end == "rolled_back")
