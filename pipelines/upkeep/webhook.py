"""Posts one notification in the format of the service behind the webhook, and reads its answer."""

import base64
import hmac
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from resources import clock
from resources.http_client import BoundedClient, fetch
from resources.settings import Settings
from resources.text import excerpt

TIMEOUT_SECONDS = 5
# WeCom's limit, which is the lowest.
_MAX_TEXT_BYTES = 2048

Body = Mapping[str, Any]


@dataclass(frozen=True)
class _Service:
    # Returns the arguments of the request, given the notification and the signing secret.
    request: Callable[[httpx2.URL, Body, str | None], dict[str, Any]]
    # A part of the address by which it is recognised.
    mark: str = ""
    # The reply's fields for its code and its message, if it refuses with HTTP 200.
    refusal: tuple[str, str] | None = None


def _text(body: Body) -> str:
    """Return the sentence, with a keyword for bots that need one, and no markup for mentions."""
    text = f"Backline: {body['content']}".replace("<", "＜")
    return text.encode()[:_MAX_TEXT_BYTES].decode(errors="ignore")


def _signature(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def _feishu(url: httpx2.URL, body: Body, secret: str | None) -> dict[str, Any]:
    payload: dict[str, Any] = {"msg_type": "text", "content": {"text": _text(body)}}
    if secret:
        seconds = str(int(clock.now().timestamp()))
        payload |= {"timestamp": seconds, "sign": _signature(f"{seconds}\n{secret}", "")}
    return {"url": url, "json": payload}


def _dingtalk(url: httpx2.URL, body: Body, secret: str | None) -> dict[str, Any]:
    if secret:
        ms = str(int(clock.now().timestamp() * 1000))
        url = url.copy_merge_params(
            {"timestamp": ms, "sign": _signature(secret, f"{ms}\n{secret}")}
        )
    return _wecom(url, body, None)


def _wecom(url: httpx2.URL, body: Body, _secret: str | None) -> dict[str, Any]:
    return {"url": url, "json": {"msgtype": "text", "text": {"content": _text(body)}}}


def _ntfy(url: httpx2.URL, body: Body, secret: str | None) -> dict[str, Any]:
    headers = {"Priority": "high" if body["needs_person"] else "default"}
    headers |= {"Authorization": f"Bearer {secret}"} if secret else {}
    return {"url": url, "content": _text(body).encode(), "headers": headers}


def _json(url: httpx2.URL, body: Body, _secret: str | None) -> dict[str, Any]:
    return {"url": url, "json": body, "headers": {"Idempotency-Key": body["event"]}}


_SERVICES = {
    "feishu": _Service(_feishu, "/open-apis/bot/v2/hook/", ("code", "msg")),
    "dingtalk": _Service(_dingtalk, "/robot/send?", ("errcode", "errmsg")),
    "wecom": _Service(_wecom, "/cgi-bin/webhook/send?", ("errcode", "errmsg")),
    "ntfy": _Service(_ntfy, "://ntfy."),
    "json": _Service(_json),
}


def post(settings: Settings, body: Body) -> str | None:
    """Post a notification. Return an error that leaves out the secret URL, or None."""
    assert settings.webhook_url
    address = settings.webhook_url.get_secret_value()
    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else None
    recognised = next(name for name, service in _SERVICES.items() if service.mark in address)
    service = _SERVICES[settings.webhook_format or recognised]
    try:
        request = service.request(httpx2.URL(address), body, secret)
        client = BoundedClient(TIMEOUT_SECONDS, status_only=not service.refusal)
        reply = fetch(client, "POST", **request)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return type(error).__name__
    if not reply.is_success:
        return f"HTTP {reply.status_code}"
    return _refusal(reply.content, *service.refusal) if service.refusal else None


def _refusal(reply: bytes, code_field: str, message_field: str) -> str | None:
    try:
        fields = json.loads(reply)
        code, message = fields[code_field], fields.get(message_field, "")
    except (ValueError, LookupError, TypeError, RecursionError):
        return "The reply is not that service's"
    return excerpt(f"Code {code}: {message}") if code else None
