"""These tests use a real service only when `--live` names it. Otherwise they use its fake."""

import os

import pytest

from tests.support.fakes.bilibili_server import BilibiliServer

# Read now, since each test starts without them.
_USERS_SETTINGS = dict(os.environ)


def _restore(monkeypatch, needed, *optional):
    if not _USERS_SETTINGS.get(needed):
        pytest.fail(f"Set {needed} in the environment.", pytrace=False)
    for name in _USERS_SETTINGS.keys() & {needed, *optional}:
        monkeypatch.setenv(name, _USERS_SETTINGS[name])


@pytest.fixture
def provider(request, monkeypatch):
    if "provider" in request.config.getoption("live"):
        optional = ("OPENAI_BASE_URL", "BACKLINE_MODEL", "BACKLINE_EXTRA_BODY")
        _restore(monkeypatch, "OPENAI_API_KEY", *optional)
        monkeypatch.delenv("BACKLINE_RETRY_SECONDS")
    else:
        request.getfixturevalue("model")


@pytest.fixture
def bilibili(request, monkeypatch, tmp_path):
    """The seconds to wait between two looks at a video."""
    if "bilibili" in request.config.getoption("live"):
        _restore(monkeypatch, "BACKLINE_BILIBILI_COOKIES", "BACKLINE_BILIBILI_URL")
        monkeypatch.delenv("BACKLINE_RETRY_SECONDS")
        yield 30
        return
    with BilibiliServer() as site:
        monkeypatch.setenv("BACKLINE_BILIBILI_URL", site.url)
        monkeypatch.setenv("BACKLINE_BILIBILI_COOKIES", str(site.write_cookies(tmp_path / "login")))
        yield 0
