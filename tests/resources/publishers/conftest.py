import pytest

from tests.support.fakes.bilibili_rig import Rig
from tests.support.fakes.bilibili_server import BilibiliServer


@pytest.fixture
def site():
    with BilibiliServer() as server:
        yield server


@pytest.fixture
def rig(site, tmp_path, later):
    return Rig(site, tmp_path, later)
