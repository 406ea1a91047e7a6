import pytest

from tests.support.deploying import Site


@pytest.fixture
def site(backline, tmp_path):
    return Site(backline, tmp_path)
