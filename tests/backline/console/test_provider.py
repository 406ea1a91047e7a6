"""The page that sets and tests a provider."""

import stat

import pytest

from resources.limits import ledger
from resources.settings import load_settings
from tests.backline.console.test_overview import problem
from tests.support.driver import verses
from tests.support.fakes.model_server import KEY, ModelServer, Response, completion, error


@pytest.fixture
def provider():
    """A provider that no setting names yet."""
    with ModelServer() as server:
        server.script = lambda request: completion({"ok": True})
        server.form = {"url": server.url, "key": KEY, "model": "test-model"}
        yield server


def test_a_provider_that_answers_is_saved_and_used_and_its_key_is_never_shown(
    console, backline, home, provider
):
    file = home.path / "backline.toml"
    file.write_text('# Mine.\nBACKLINE_MODEL = "old"  # Too slow.\n\n[prices]\nold = [1, 2]\n')
    assert "No model is set yet" in console.get("/").text

    prices = {"input_price": "0.5", "output_price": "2", "extra_body": '{"top_p": 0.5}'}
    saved = console.post("/provider", data=provider.form | prices | {"page": "/"})

    assert "The model answered a test" in saved.text and "No model is set yet" not in saved.text
    assert "The model answered a test" not in console.get("/").text
    assert "# Mine." in file.read_text() and "# Too slow." in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    settings = load_settings()
    assert (settings.model, settings.prices["test-model"].output) == ("test-model", 2)
    assert settings.prices["old"].input == 1
    assert provider.requests[0].body["top_p"] == 0.5
    with home.store.read() as tx:
        assert ledger.spend(tx, ledger.calls.model == "test-model").calls == 1
    page = console.get("/provider").text
    assert "A key is stored" in page and KEY not in page
    provider.behave()
    assert backline.json("song", backline.write(verses(1))).item["model"] == "test-model"


@pytest.mark.parametrize(
    ("changes", "reply", "said"),
    [
        ({"key": "sk-a-wrong-key"}, None, "Not saved. The provider refused the key. HTTP 401"),
        ({}, error(429, code="insufficient_quota"), "The account has no credit"),
        ({}, error(404, code="model_not_found"), "The model was not found"),
        ({}, Response(b"<html>Welcome</html>"), "The provider is failing"),
        ({"url": "http://127.0.0.1:1/v1"}, None, "cannot be reached"),
        ({"url": "example"}, None, "must start with http"),
        ({"url": "", "key": ""}, None, "Give the provider's key"),
        ({"key": "密钥"}, None, "characters that no key has"),
        ({"model": ""}, None, "Give the model's name"),
        ({"extra_body": "[1]"}, None, "must be a JSON object"),
        ({"extra_body": '{"stop": null}'}, None, "cannot hold null"),
        ({"input_price": "1"}, None, "Give both prices"),
    ],
)
def test_a_provider_that_does_not_work_is_not_saved(console, home, provider, changes, reply, said):
    provider.script = lambda request: reply or completion({"ok": True})

    refusal = problem(console.post("/provider", data=provider.form | changes))

    assert said in refusal and "sk-a-wrong-key" not in refusal
    assert not (home.path / "backline.toml").exists()


def test_a_stored_key_goes_to_no_other_address(console, provider, monkeypatch):
    console.post("/provider", data=provider.form)
    console.post("/provider", data=provider.form | {"key": "", "model": "another"})
    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"

    with ModelServer() as other:
        other.script = provider.script
        elsewhere = {"url": other.url, "model": "test-model"}
        with monkeypatch.context() as environment:
            environment.setenv("OPENAI_API_KEY", KEY)
            assert "Set by OPENAI_API_KEY" in console.get("/provider").text
            assert "OPENAI_BASE_URL" in problem(console.post("/provider", data=elsewhere))
        console.post("/provider", data=elsewhere)

    assert [request.headers["authorization"] for request in other.requests] == ["Bearer none"]
    assert load_settings().openai_api_key is None
