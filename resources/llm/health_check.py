"""Check that the configured model is usable, without paying for a call."""

from typing import Literal

from resources.errors import BacklineError
from resources.llm.errors import classify
from resources.llm.local.names import is_local
from resources.llm.providers import HOW_TO_ADD_A_MODEL, choose_model, provider_endpoint
from resources.settings import Settings

Finding = tuple[Literal["ok", "warning", "failed"], str, str | None]


def check_model(settings: Settings) -> Finding:
    """Return the status, what was found, and how to fix it."""
    try:
        model = choose_model(settings, None)
    except BacklineError as error:
        return "failed", str(error), "Correct BACKLINE_MODEL."
    if model is None:
        fix = f"To add one, {HOW_TO_ADD_A_MODEL}."
        return "warning", "None is set, so songs get no translations.", fix
    if is_local(model):
        return "ok", f"{model}, started when it is needed", None
    return _check_model_list(settings, model)


def _check_model_list(settings: Settings, model: str) -> Finding:
    import openai

    endpoint = provider_endpoint(settings)
    use_proxy = not endpoint.is_on_this_computer
    http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=use_proxy)
    url, key = endpoint.base_url, endpoint.key or "none"
    try:
        with openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=http) as api:
            listed = api.models.with_raw_response.list(timeout=10).text
    except openai.APIConnectionError:
        return "failed", "The provider cannot be reached.", "Check OPENAI_BASE_URL and the network."
    except openai.APIStatusError as error:
        if classify(error.status_code, {}, error.body).reason == "key_refused":
            return "failed", "The provider refused the key.", "Set OPENAI_API_KEY to a valid one."
        found = f"The provider answers, but lists no models (HTTP {error.status_code})."
        return "warning", found, "If calls fail, check OPENAI_BASE_URL; it often ends in /v1."
    if model not in listed:
        return "warning", f"The provider does not list {model}.", "Check BACKLINE_MODEL."
    return "ok", model, None
