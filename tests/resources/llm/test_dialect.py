"""Learning how a provider wants its requests worded."""

import pytest

from resources.llm.errors import ModelError
from tests.support.driver import verses
from tests.support.fakes.model_server import Response, error

NO_SCHEMA = error(400, "This response_format type is unavailable now")
OLD_LIMIT_NAME = error(
    400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
)


def form(request):
    return request.body.get("response_format", {}).get("type", "text")


def forms(model):
    return [form(request) for request in model.requests]


def json_mode_only(complaint):
    def script(request):
        if form(request) == "json_schema":
            return complaint
        if "json" not in "".join(message["content"] for message in request.body["messages"]):
            return error(400, "The prompt must contain the word 'json'.")
        return None

    return script


@pytest.mark.parametrize(
    "complaint",
    [
        NO_SCHEMA,
        Response(b"Failed to deserialize: response_format.type `json_schema` is unknown", 422),
        error(200, "This endpoint has no structured outputs", code=400),
    ],
    ids=["400", "422", "inside 200"],
)
def test_without_schemas_it_falls_back_once_and_shows_the_schema(model, send, complaint):
    model.script = json_mode_only(complaint)

    send()
    send()

    assert forms(model) == ["json_schema", "json_object", "json_object"]
    assert '"required": ["translation"]' in model.requests[-1].body["messages"][0]["content"]


def test_without_any_json_mode_it_asks_in_words(model, send):
    model.script = lambda request: None if form(request) == "text" else NO_SCHEMA

    send()
    send()

    assert forms(model) == ["json_schema", "json_object", "text", "text"]


def test_the_token_limit_is_renamed_for_a_provider_that_says_so(model, send):
    model.script = lambda request: OLD_LIMIT_NAME if "max_tokens" in request.body else None

    send()
    send()

    assert [{k: v for k, v in each.body.items() if "tokens" in k} for each in model.requests] == [
        {"max_tokens": 100},
        *[{"max_completion_tokens": 100}] * 2,
    ]


def test_an_error_that_echoes_the_whole_request_still_leads_to_a_dialect(model, send):
    def script(request):
        echo = Response({"detail": [{"msg": "Not supported", "input": request.body}]}, 422)
        return echo if form(request) == "json_schema" else None

    model.script = script

    assert send().text
    assert forms(model)[-1] == "json_object"


def test_one_invalid_request_does_not_cost_the_others_their_schema(model, send):
    model.script = lambda request: NO_SCHEMA if request.line == "odd" else None

    with pytest.raises(ModelError):
        send("odd")
    send()

    assert forms(model) == ["json_schema", "json_object", "text", "json_schema"]


def test_each_model_has_its_own_dialect(model, send, monkeypatch):
    model.script = json_mode_only(NO_SCHEMA)
    send()
    model.behave()
    monkeypatch.setenv("BACKLINE_MODEL", "another")

    send()

    assert forms(model) == ["json_schema"]


def test_a_later_process_remembers_even_if_the_first_fallback_met_an_outage(backline, model):
    script = json_mode_only(NO_SCHEMA)
    model.script = lambda request: error(503) if request.number == 2 else script(request)
    assert backline("song", backline.write(verses(1))).code == 0
    model.behave()

    assert backline.start("song", backline.write(verses(2, of="the day"))).finish().code == 0

    assert forms(model) == ["json_object"] * 3
