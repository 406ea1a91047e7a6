import pytest

from tests.support.fakes.crew import FILES, GOAL, TESTS, Crew
from tests.support.repositories import make_repository


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "项目 repo", FILES)


@pytest.fixture
def crew(model):
    return Crew(model)


@pytest.fixture
def task(backline, crew, repo):
    """Run `backline task` on the repository, and give its outcome."""

    def run(*flags, goal=GOAL, test=TESTS):
        return backline.json("task", goal, "--repo", repo, *(["--test", test] * bool(test)), *flags)

    return run
