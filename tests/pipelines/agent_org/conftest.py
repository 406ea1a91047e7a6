import pytest

from tests.support.fakes.scripted_agents import FILES, GOAL, TESTS, ScriptedAgents
from tests.support.repositories import make_repository


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "项目 repo", FILES)


@pytest.fixture
def agents(model):
    return ScriptedAgents(model)


@pytest.fixture
def task(backline, agents, repo):
    """Run `backline task` on the repository, and give its outcome."""

    def run(*flags, goal=GOAL, test=TESTS):
        return backline.json("task", goal, "--repo", repo, *(["--test", test] * bool(test)), *flags)

    return run
