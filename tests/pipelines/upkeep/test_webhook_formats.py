"""Notifications to Feishu, DingTalk, WeCom and ntfy."""

import pytest

from pipelines.upkeep import webhook
from resources.settings import load_settings
from tests.support.driver import verses
from tests.support.fakes.chat_bots import PATHS, ChatBots

SECRET = "SEC-made-up"


@pytest.fixture
def bots():
    with ChatBots(SECRET) as server:
        yield server


@pytest.mark.parametrize("service", PATHS)
def test_each_service_shows_a_long_text_without_mentions(bots, monkeypatch, service):
    monkeypatch.setenv("BACKLINE_WEBHOOK_URL", bots.url(service))
    monkeypatch.setenv("BACKLINE_WEBHOOK_SECRET", SECRET)
    if service == "ntfy":  # A server of one's own may have any address.
        monkeypatch.setenv("BACKLINE_WEBHOOK_FORMAT", "ntfy")
    body = {"content": '<at user_id="all"></at>' + "晴天" * 900, "needs_person": True}

    assert webhook.post(load_settings(), body) is None

    (shown,) = bots.shown
    assert shown.startswith("Backline: ") and "晴天" in shown and "<" not in shown


@pytest.mark.parametrize(("service", "code"), [("feishu", "19021"), ("dingtalk", "310000")])
def test_a_refusal_with_http_200_is_reported_and_sent_again(
    backline, bots, monkeypatch, later, service, code
):
    monkeypatch.setenv("BACKLINE_WEBHOOK_URL", bots.url(service))
    backline("song", backline.write(verses(1)))
    report = backline("report").out
    assert code in report and "made-up" not in report and bots.shown == []

    monkeypatch.setenv("BACKLINE_WEBHOOK_SECRET", SECRET)
    later(minutes=5)
    backline.tick("notify")
    assert ["succeeded" in text for text in bots.shown] == [True]
