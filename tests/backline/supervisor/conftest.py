import pytest

from tests.support.supervised_site import Site


@pytest.fixture
def site(backline, tmp_path):
    return Site(backline, tmp_path)
