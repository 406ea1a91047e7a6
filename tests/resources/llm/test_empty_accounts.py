"""Providers' errors, as their documentation and their users' reports give them."""

import json

import pytest

from resources.errors import ErrorKind
from resources.llm.errors import ModelError, classify
from resources.llm.providers import check_model
from resources.llm.replies import read_reply
from resources.settings import load_settings
from tests.support.fakes.raw_server import raw_server

CHECK_PLAN = "You exceeded your current quota, please check your plan and billing details."
EXHAUSTED = {"code": 429, "status": "RESOURCE_EXHAUSTED"}
OPENAIS_CODE = {"code": "insufficient_quota"}
ALIBABAS_ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
INVALID = {"type": "invalid_request_error"}

EMPTY = {
    "OpenAI": (429, CHECK_PLAN, OPENAIS_CODE),
    "OpenAI's cap": (429, "", {"code": "organization_usage_limit_exceeded"}),
    "DeepSeek": (402, "Insufficient Balance", {}),
    "OpenRouter": (402, "Insufficient credits", {"code": 402}),
    "OpenRouter's cap": (403, "Key limit exceeded (total limit)", {"code": 403}),
    "Gemini": (429, "Your prepayment credits are depleted. Please go to AI Studio.", EXHAUSTED),
    "Gemini's cap": (429, "Your project has exceeded its monthly spending cap.", EXHAUSTED),
    "Kimi": (429, CHECK_PLAN, {"type": "exceeded_current_quota_error"}),
    "Zhipu": (429, "Your account is in arrears, please recharge and try again", {"code": "1113"}),
    "Zhipu's code as a number": (429, "", {"code": 1113}),
    "Zhipu's plan": (429, "Your GLM Coding Plan package has expired", {"code": "1309"}),
    "Anthropic": (400, "Your credit balance is too low to access the Anthropic API.", INVALID),
    "Anthropic's cap": (400, "You have reached your specified API usage limits.", INVALID),
    "Anthropic's tier": (429, "", {"details": {"error_code": "enforced_spend_limit_reached"}}),
    "Groq": (400, "", {"code": "blocked_api_access"}),
    "Alibaba": (400, "Access denied", {"code": "Arrearage"}),
    "Alibaba's bill": (429, "The postpaid bill is overdue.", {"code": "PostpaidBillOverdue"}),
    "Alibaba's cap": (429, "", {"code": "BudgetLimitExceeded"}),
    "Alibaba's free tier": (403, "", {"code": "AllocationQuota.FreeTierOnly"}),
    "Alibaba's trial": (429, "Free allocated quota exceeded. See #token-limit", OPENAIS_CODE),
    "Volcengine": (403, "Your account has an overdue balance.", {"code": "AccountOverdueError"}),
    "SiliconFlow": (403, "Sorry, your account balance is insufficient", {"code": 30001}),
    "xAI": (429, "Your team has either used all available credits or reached its limit.", {}),
    "xAI's new team": (403, "Your newly created team doesn't have any credits yet.", {}),
    "A reseller": (403, "", {"code": "insufficient_user_quota"}),
}
RATE_LIMITED = {
    "OpenAI": ("Rate limit reached. Add a payment method at /billing.", {"type": "requests"}),
    "OpenRouter": ("Rate limit exceeded: free-models-per-day. Add 10 credits.", {"code": 429}),
    "Gemini": (CHECK_PLAN, EXHAUSTED),
    "Kimi": ("Your account reached max request: 3", {"type": "rate_limit_reached_error"}),
    "Kimi's load": ("The engine is currently overloaded", {"type": "engine_overloaded_error"}),
    "Zhipu": ("High concurrency usage of this API. Request 1113", {"code": "1302"}),
    "Anthropic": ("This request would exceed the rate limit", {"type": "rate_limit_error"}),
    "Alibaba": (f"{CHECK_PLAN} See /error-code#token-limit", OPENAIS_CODE),
    "Alibaba, with no link": (
        "Allocated quota exceeded, please increase your quota limit.",
        OPENAIS_CODE,
    ),
    "Alibaba's own API": (CHECK_PLAN, {"code": "Throttling.AllocationQuota"}),
    "Volcengine": ("The request limit is exceeded.", {"code": "RateLimitExceeded"}),
}


@pytest.mark.parametrize("provider", EMPTY)
def test_an_empty_account_needs_a_person(provider):
    status, message, fields = EMPTY[provider]
    body = {"error": {"message": message, **fields}}

    assert classify(status, {}, body).kind is ErrorKind.NO_CREDIT
    assert classify(status, {}, [body]).kind is ErrorKind.NO_CREDIT
    assert classify(200, {}, body).kind is ErrorKind.NO_CREDIT


@pytest.mark.parametrize(
    "body",
    [
        {"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}},
        {"code": "Arrearage", "message": "Access denied"},
    ],
)
def test_an_empty_account_is_seen_in_a_reply_with_a_good_status(body):
    with pytest.raises(ModelError, match="no credit"):
        read_reply({}, json.dumps(body).encode())


def test_the_check_of_a_provider_names_an_empty_account(monkeypatch):
    reply = b'HTTP/1.0 403 Forbidden\r\n\r\n{"error": "Your team has used all available credits"}'
    with raw_server(lambda: [reply]) as port:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}")
        assert check_model(load_settings())[:2] == ("failed", "The account has no credit.")


@pytest.mark.parametrize("provider", RATE_LIMITED)
def test_a_rate_limit_is_not_an_empty_account(provider):
    message, fields = RATE_LIMITED[provider]

    assert classify(429, {}, {"error": {"message": message, **fields}}).kind is ErrorKind.RATE_LIMIT


@pytest.mark.parametrize(
    ("message", "request_id", "kind"),
    [
        (CHECK_PLAN, ALIBABAS_ID, ErrorKind.RATE_LIMIT),
        ("Free allocated quota exceeded.", ALIBABAS_ID, ErrorKind.NO_CREDIT),
        # Gateways that pass on OpenAI's words, or have their own.
        (CHECK_PLAN, "req_1", ErrorKind.NO_CREDIT),
        (f"{CHECK_PLAN} Read the docs: platform.openai.com", ALIBABAS_ID, ErrorKind.NO_CREDIT),
        ("Your credits are used up.", ALIBABAS_ID, ErrorKind.NO_CREDIT),
    ],
)
def test_alibabas_rate_limit_in_openais_words_is_known_by_its_request_id(message, request_id, kind):
    error = {"message": message, "type": "insufficient_quota", **OPENAIS_CODE}

    assert classify(429, {}, {"error": error, "request_id": request_id}).kind is kind
    assert classify(429, {}, {"error": {**error, "id": request_id}}).kind is kind
