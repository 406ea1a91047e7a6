"""What compatible providers send besides a plain answer, and what the client makes of it."""

import json
from datetime import UTC, datetime

import pytest

from resources import clock
from resources.errors import ErrorKind
from resources.llm.errors import ModelError
from resources.llm.messages import Usage
from tests.support.fakes.model_server import KEY, USAGE, ModelServer, Response, completion, error

FAILED = ErrorKind.TRANSIENT, "provider_error"
TOO_FAST = ErrorKind.RATE_LIMIT, "rate_limited"
USED_UP = ErrorKind.USAGE_LIMIT, "usage_limit"
NO_CREDIT = ErrorKind.NO_CREDIT, "platform_quota_exhausted"
REFUSED = ErrorKind.REJECTED, "refused"
REJECTED = ErrorKind.REJECTED, "request_rejected"
TOO_LARGE = ErrorKind.REJECTED, "request_too_large"
BAD_KEY = ErrorKind.FATAL, "key_refused"
PAGE = b"<html><head><title>Bad gateway</title></head><body>...</body></html>"
BILLING_CODES = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "billing_not_active",
)


def in_a_list(response):
    return Response([response.body], response.status)


ERRORS = {
    "500": (error(500), FAILED),
    "408": (error(408), FAILED),
    "409": (error(409), FAILED),
    "a gateway's page": (Response(PAGE, 502), FAILED),
    "json_validate_failed": (error(400, "Bad JSON object", code="json_validate_failed"), FAILED),
    "a dropped connection": (Response(drop=True), (ErrorKind.TRANSIENT, "connection_failed")),
    "200, a page": (Response(PAGE, headers={"content-type": "text/html"}), FAILED),
    "200, nothing": (Response(b""), FAILED),
    "200, blank lines": (Response(b"\n\n\n"), FAILED),
    "200, half a body": (Response(b'{"choices": [{"message": {"con'), FAILED),
    "200, endless nesting": (Response(b"[" * 100_000), FAILED),
    "200, empty choices": (Response({"choices": []}), FAILED),
    "200, an error without a code": (error(200), FAILED),
    "200, an error as a string": (Response({"error": "overloaded"}), FAILED),
    "200, an error in the choice": (Response({"choices": [{"error": {"code": 429}}]}), TOO_FAST),
    "200, finished by an error": (completion("{", finish="error"), FAILED),
    "200, out of servers": (completion("{", finish="insufficient_system_resource"), FAILED),
    "200, code 502": (error(200, code=502), FAILED),
    "200, code 402": (error(200, code=402), NO_CREDIT),
    "200, code '429'": (error(200, code="429"), TOO_FAST),
    "200, a named limit": (error(200, code="rate_limit_exceeded"), TOO_FAST),
    "200, a named rejection": (error(200, kind="invalid_request_error"), REJECTED),
    "200, a named filter": (error(200, code="content_filter"), REFUSED),
    "200, an error in a list": (in_a_list(error(200, code=429)), TOO_FAST),
    "400 in a list, a bad key": (in_a_list(error(400, "API key not valid.", code=400)), BAD_KEY),
    "400": (error(400, "Unknown field 'colour'"), REJECTED),
    "400, a full context": (error(400, kind="exceed_context_size_error"), TOO_LARGE),
    "401": (error(401), BAD_KEY),
    "402": (error(402, "Insufficient Balance"), NO_CREDIT),
    "402 with a wait": (error(402, headers={"retry-after": "5"}), TOO_FAST),
    "403": (error(403), BAD_KEY),
    "403, moderation": (error(403, "Your input was flagged for violence", code=403), REFUSED),
    "404": (error(404), (ErrorKind.FATAL, "model_not_found")),
    "413": (error(413, code="rate_limit_exceeded", headers={"retry-after": "9"}), TOO_LARGE),
    "429, over the cap alone": (error(429, "Request too large for tokens per min"), TOO_LARGE),
    "429": (error(429), TOO_FAST),
    "429 for a minute": (error(429, headers={"retry-after": "60"}), TOO_FAST),
    "429 for longer": (error(429, headers={"retry-after": "61"}), USED_UP),
    "429, billing as the type": (error(429, code="new", kind="insufficient_quota"), NO_CREDIT),
    **{f"429, {code}": (error(429, code=code), NO_CREDIT) for code in BILLING_CODES},
}


@pytest.fixture
def failure(model, send):
    def failure(response):
        model.script = lambda request: response
        with pytest.raises(ModelError) as caught:
            send()
        return caught.value

    return failure


@pytest.fixture
def reply(model, send):
    def reply(response):
        model.script = lambda request: response
        return send()

    return reply


@pytest.mark.parametrize(("response", "expected"), ERRORS.values(), ids=ERRORS)
def test_an_error_is_classified_by_what_should_follow_and_not_resent(
    model, failure, response, expected
):
    problem = failure(response)

    assert (problem.kind, problem.reason) == expected
    assert len(model.requests) == 1


def spent(reset, remaining="0", unit="requests"):
    return {f"x-ratelimit-remaining-{unit}": remaining, f"x-ratelimit-reset-{unit}": reset}


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "0.5"}, 0.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Tue, 01 Jan 2030 00:00:30 GMT"}, 30),
        ({"retry-after": "Mon, 31 Dec 2029 00:00:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "-1"}, None),
        (spent("6m0s"), 360),
        (spent("20ms") | spent("1.5s", unit="tokens"), 1.5),
        (spent("6m0s", remaining="12"), None),
        (spent("-1", remaining="-1"), None),
        (spent("0"), None),
    ],
)
def test_the_wait_is_read_in_every_spelling(failure, monkeypatch, headers, seconds):
    monkeypatch.setattr(clock, "_source", lambda: datetime(2030, 1, 1, tzinfo=UTC))

    assert failure(error(429, headers=headers)).wait == seconds


def test_a_wait_in_the_body_is_read_too(failure):
    details = {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [{"retryDelay": "41s"}]}

    assert failure(Response([{"error": details}], 429)).wait == 41


def test_a_failing_provider_cannot_keep_a_run_waiting_for_a_day(failure):
    assert failure(error(503, headers={"retry-after": "86400"})).wait == 300


@pytest.mark.parametrize("nonsense", ["-1", "0"])
def test_nonsense_in_the_limit_headers_of_a_good_reply_holds_nothing_up(model, send, nonsense):
    headers = spent(nonsense, nonsense) | {"x-ratelimit-limit-requests": nonsense}
    model.script = lambda request: Response(completion("fine").body, headers=headers)

    assert [send().text, send().text] == ["fine", "fine"]


def test_an_error_page_is_quoted_by_its_title(failure):
    assert "(HTTP 502: Bad gateway)" in str(failure(Response(PAGE, 502)))


@pytest.mark.parametrize("status", [200, 400, 401])
@pytest.mark.parametrize("words_before", [0, 142])
def test_no_part_of_a_quoted_key_is_passed_on(failure, status, words_before):
    message = str(failure(error(status, f"{'a ' * words_before}{KEY} is wrong")))

    assert KEY[:8] not in message


@pytest.mark.parametrize("status", [301, 307, 308])
def test_a_redirect_is_named_and_not_followed(failure, status):
    with ModelServer() as elsewhere:
        target = f"{elsewhere.url}/chat/completions"
        problem = failure(Response(b"", status, {"location": target}))

    assert (problem.kind, problem.reason) == (ErrorKind.FATAL, "redirected")
    assert target in str(problem)
    assert elsewhere.requests == []


def test_a_proxy_is_not_asked_for_a_server_on_this_computer(model, send, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        send()

    assert len(model.requests) == 1


def test_blank_lines_before_the_answer_are_waited_out(reply):
    assert reply(Response(completion("late").body, trickle=0.4)).text == "late"


def test_blank_lines_do_not_keep_a_call_alive_past_its_deadline(failure, monkeypatch):
    monkeypatch.setenv("BACKLINE_CALL_SECONDS", "0.4")

    problem = failure(Response(completion("late").body, trickle=30))

    assert (problem.kind, problem.reason) == (ErrorKind.TRANSIENT, "timeout")
    assert problem.maybe_billed


@pytest.mark.parametrize(
    ("response", "cut_off", "refusal"),
    [
        (completion("{}", finish=None), False, None),
        (completion("{}", finish="STOP", refusal=""), False, None),
        (completion('{"transl', finish="length"), True, None),
        (completion(None, finish="MAX_TOKENS"), True, None),
        (completion(None, refusal="I cannot help."), False, "I cannot help."),
        *(
            (completion(None, finish=why), False, f"the provider stopped the reply with {said!r}")
            for why in ("content_filter", "RECITATION", "SAFETY", "unheard_of")
            for said in [why.lower()]
        ),
    ],
)
def test_an_unfinished_reply_says_why_and_keeps_its_cost(reply, response, cut_off, refusal):
    got = reply(response)

    assert (got.cut_off, got.refusal, got.usage) == (cut_off, refusal, Usage(100, 50))


def test_a_filtered_reply_may_have_no_message_at_all(reply):
    assert "recitation" in reply(Response({"choices": [{"finish_reason": "RECITATION"}]})).refusal


@pytest.mark.parametrize(
    ("response", "text"),
    [
        (completion(None), ""),
        (completion([{"type": "thinking", "thinking": "Hm"}, {"text": "{}"}]), "{}"),
        (completion("{}", reasoning="Hm {", reasoning_content="Hm {"), "{}"),
    ],
)
def test_only_the_content_is_the_answer(reply, response, text):
    assert reply(response).text == text


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (None, None),
        (dict.fromkeys(USAGE), None),
        (dict.fromkeys(USAGE, 0), None),
        (USAGE | {"prompt_tokens": -1}, None),
        (USAGE | {"completion_tokens": 2**70}, None),
        (USAGE | {"prompt_tokens_details": None, "total_tokens": None}, Usage(100, 50)),
        (USAGE | {"total_tokens": 400}, Usage(100, 300)),
    ],
)
def test_usage_is_taken_only_when_it_makes_sense(reply, usage, expected):
    assert reply(completion("{}", usage=usage)).usage == expected


def test_extra_fields_are_sent_but_cannot_get_round_the_budget(model, send, monkeypatch):
    forbidden = {"model": "dear", "max_tokens": 9999, "max_completion_tokens": 9999, "n": 8}
    extra = {"thinking": {"type": "disabled"}, "stream": True, **forbidden}
    monkeypatch.setenv("BACKLINE_EXTRA_BODY", json.dumps(extra))

    send()

    body = model.requests[0].body
    assert {name: body[name] for name in body.keys() & extra} == {
        "thinking": {"type": "disabled"},
        "model": "test-model",
        "max_tokens": 100,
    }
