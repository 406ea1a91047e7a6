"""Providers' errors, as their documentation and their users' reports give them."""

import pytest

from resources.errors import ErrorKind
from resources.llm.errors import classify

CHECK_PLAN = "You exceeded your current quota, please check your plan and billing details."
EXHAUSTED = {"code": 429, "status": "RESOURCE_EXHAUSTED"}
INVALID = {"type": "invalid_request_error"}

EMPTY = {
    "OpenAI": (429, CHECK_PLAN, {"code": "insufficient_quota"}),
    "OpenAI's cap": (429, "", {"code": "organization_usage_limit_exceeded"}),
    "DeepSeek": (402, "Insufficient Balance", {}),
    "OpenRouter": (402, "Insufficient credits", {"code": 402}),
    "OpenRouter's cap": (403, "Key limit exceeded (total limit)", {"code": 403}),
    "Gemini": (429, "Your prepayment credits are depleted. Please go to AI Studio.", EXHAUSTED),
    "Gemini's cap": (429, "Your project has exceeded its monthly spending cap.", EXHAUSTED),
    "Kimi": (429, CHECK_PLAN, {"type": "exceeded_current_quota_error"}),
    "Zhipu": (429, "Your account is in arrears, please recharge and try again", {"code": "1113"}),
    "Zhipu's code as a number": (429, "", {"code": 1113}),
    "Anthropic": (400, "Your credit balance is too low to access the Anthropic API.", INVALID),
    "Anthropic's cap": (400, "You have reached your specified API usage limits.", INVALID),
    "Anthropic's tier": (429, "", {"details": {"error_code": "enforced_spend_limit_reached"}}),
    "Groq": (400, "", {"code": "blocked_api_access"}),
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
    "Alibaba": (f"{CHECK_PLAN} See /error-code#token-limit", {"code": "insufficient_quota"}),
}


@pytest.mark.parametrize("provider", EMPTY)
def test_an_empty_account_needs_a_person(provider):
    status, message, fields = EMPTY[provider]
    body = {"error": {"message": message, **fields}}

    assert classify(status, {}, body).kind is ErrorKind.NO_CREDIT
    assert classify(status, {}, [body]).kind is ErrorKind.NO_CREDIT


@pytest.mark.parametrize("provider", RATE_LIMITED)
def test_a_rate_limit_is_not_an_empty_account(provider):
    message, fields = RATE_LIMITED[provider]

    assert classify(429, {}, {"error": {"message": message, **fields}}).kind is ErrorKind.RATE_LIMIT
