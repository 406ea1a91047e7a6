"""Choose an item's model, check it without paying for a call, and keep one client per process."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from resources.errors import BacklineError, ErrorKind, Refused
from resources.llm.errors import ModelError, classify
from resources.llm.local.names import full_name, is_local
from resources.settings import DEFAULT_MODEL, Price, Settings
from resources.system import imports
from resources.text import json_or_text

if TYPE_CHECKING:
    from resources.llm.client import Endpoint, ModelClient

OPENAI_URL = "https://api.openai.com/v1"
HOW_TO_ADD_A_MODEL = "set OPENAI_API_KEY or OPENAI_BASE_URL, or pass --model local"
_FREE = Price(input=0, output=0)
_LIST_SECONDS = 10

# Replies are read raw, and building all these classes is most of the time that `openai` takes.
for _types in ("openai.types", "openai.types.chat", "openai.types.responses"):
    imports.defer(_types)

_clients: dict[str, "ModelClient"] = {}
_lock = threading.Lock()
Finding = tuple[Literal["ok", "warning", "failed"], str, str | None]


def choose_model(settings: Settings, asked: str | None) -> str | None:
    """The model for a new item. None means that only the dictionaries are used."""
    model = asked or settings.model or DEFAULT_MODEL
    if is_local(model):
        return full_name(model, settings.local_model)
    if settings.has_provider:
        if is_local(settings.fallback_model or ""):
            raise Refused("BACKLINE_FALLBACK_MODEL must be a model of the same provider.")
        return model
    if asked:
        raise Refused(f"The model {asked!r} needs a provider: {HOW_TO_ADD_A_MODEL}.")
    return None


def has_model(settings: Settings) -> bool:
    return settings.has_provider or is_local(settings.model or "")


def price_of(settings: Settings, model: str) -> Price | None:
    return _FREE if is_local(model) else settings.prices.get(model)


def provider_endpoint(settings: Settings) -> "Endpoint":
    from resources.llm.client import Endpoint

    key = settings.openai_api_key.get_secret_value() if settings.openai_api_key else None
    return Endpoint((settings.openai_base_url or OPENAI_URL).rstrip("/"), key)


def client_for(settings: Settings, model: str) -> "ModelClient":
    from resources.llm.client import ModelClient
    from resources.llm.local.client import LocalClient

    if is_local(model):
        return _shared(model, settings, lambda: LocalClient(model, settings))
    if not settings.has_provider:
        message = f"This item uses the model {model}, but no provider is set: {HOW_TO_ADD_A_MODEL}."
        raise ModelError(ErrorKind.FATAL, "no_provider", message)
    endpoint = provider_endpoint(settings)
    return _shared(endpoint.account, settings, lambda: ModelClient(endpoint, settings))


def _shared(owner: str, settings: Settings, make: Callable[[], "ModelClient"]) -> "ModelClient":
    name = f"{owner} {settings!r}"
    with _lock:
        if name not in _clients:
            _clients[name] = make()
        return _clients[name]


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
    import httpx2

    from resources.http_client import BoundedClient, ReplyTooLarge, fetch

    endpoint = provider_endpoint(settings)
    client = BoundedClient(_LIST_SECONDS, trust_env=not endpoint.is_on_this_computer)
    headers = {"Authorization": f"Bearer {endpoint.key or 'none'}"}
    check_url = "If calls fail, check OPENAI_BASE_URL; it often ends in /v1."
    try:
        reply = fetch(client, "GET", url=f"{endpoint.base_url}/models", headers=headers)
    except ReplyTooLarge as error:
        return "warning", f"The provider's list of models was not read: {error}.", check_url
    except (httpx2.HTTPError, httpx2.InvalidURL):
        return "failed", "The provider cannot be reached.", "Check OPENAI_BASE_URL and the network."
    if not reply.is_success:
        refusal = classify(reply.status_code, {}, json_or_text(reply.text))
        if refusal.kind is ErrorKind.NO_CREDIT:
            return "failed", "The account has no credit.", "Add credit at the provider."
        if refusal.reason == "key_refused":
            return "failed", "The provider refused the key.", "Set OPENAI_API_KEY to a valid one."
        found = f"The provider answers, but lists no models (HTTP {reply.status_code})."
        return "warning", found, check_url
    if model not in reply.text:
        return "warning", f"The provider does not list {model}.", "Check BACKLINE_MODEL."
    return "ok", model, None
