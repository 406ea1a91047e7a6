"""Test a provider with one small call, and keep it in `backline.toml` if it answers."""

import time
from dataclasses import dataclass, field
from typing import Any

from resources.errors import ErrorKind, Refused
from resources.frozen import Frozen
from resources.home import Home
from resources.limits import ledger
from resources.llm.errors import CallAborted, ModelError
from resources.llm.local.names import is_local
from resources.llm.messages import Call, Message, Prompt, Usage
from resources.llm.providers import choose_model, client_for, price_of, provider_endpoint
from resources.settings import Price, Settings, load_settings, save_settings, set_by_environment
from resources.translation import _

# What the ledger has in place of an item's id.
LEDGER_ID = "provider-test"
_TEST_SECONDS = 60
_TEST_TOKENS = 16


class _Answer(Frozen):
    ok: bool


_PROMPT = Prompt((Message("user", 'Reply with this JSON: {"ok": true}'),), _Answer, _TEST_TOKENS)


@dataclass(frozen=True)
class ProviderChoice:
    """No `base_url` means OpenAI. No `key` keeps the stored one, if the address is the same."""

    base_url: str | None
    key: str | None = field(repr=False)
    model: str | None
    extra_body: dict[str, Any]
    price: Price | None


def check_and_save(home: Home, choice: ProviderChoice) -> bool:
    """Save the choice, or raise `ModelError` or `Refused`. False means that it needed no test.

    A setting that the environment gives stays as it is. A local model is not tested, because its
    first use may download gigabytes.
    """
    old, fixed = home.settings, set_by_environment()
    model = old.model if "model" in fixed else choice.model
    if model is None:
        raise Refused(_("Give the model's name."))
    changes: dict[str, Any] = {"model": model, "extra_body": choice.extra_body or None}
    if not is_local(model):
        changes |= {"openai_base_url": choice.base_url, "prices": _prices(old, model, choice.price)}
        changes |= {"openai_api_key": choice.key} if choice.key else {}
    changes = {name: value for name, value in changes.items() if name not in fixed}
    # A key is sent only to the address that it was given for.
    if _address(load_settings(changes)) != _address(old) and "openai_api_key" not in changes:
        if "openai_api_key" in fixed:
            raise Refused(
                _("The key comes from OPENAI_API_KEY, so set its address in OPENAI_BASE_URL too.")
            )
        changes["openai_api_key"] = None
    new = load_settings(changes)
    if not (is_local(model) or new.has_provider):
        raise Refused(_("Give the provider's key."))
    choose_model(new, model)
    if not is_local(model):
        _call_once(Home(new, home.store), model)
    save_settings(changes)
    return not is_local(model)


def _address(settings: Settings) -> str:
    return provider_endpoint(settings).base_url


def _prices(settings: Settings, model: str, price: Price | None) -> dict[str, Any] | None:
    prices = {name: each.model_dump(exclude_none=True) for name, each in settings.prices.items()}
    known = prices.pop(model, {})
    if price:
        prices[model] = known | price.model_dump(exclude_none=True)
    return prices or None


def _call_once(home: Home, model: str) -> None:
    """Any reply will do. A list of models would not show a wrong key or an empty account."""
    usual = Usage(_PROMPT.estimated_tokens(), _TEST_TOKENS)
    quote = ledger.Quote(model, price_of(home.settings, model), usual, _TEST_TOKENS)
    client, deadline = client_for(home.settings, model), time.monotonic() + _TEST_SECONDS
    with home.store.write() as tx:
        call_id = ledger.reserve(tx, LEDGER_ID, LEDGER_ID, LEDGER_ID, quote)
    outcome, usage = "abandoned", None
    try:
        reply = client.send(Call(model, _PROMPT, _TEST_TOKENS), lambda: time.monotonic() > deadline)
        outcome, usage = "answered", reply.usage
    except ModelError as error:
        outcome, usage = error.reason, None if error.maybe_billed else Usage(0, 0)
        raise
    except CallAborted:
        message = f"No answer came in {_TEST_SECONDS} s."
        raise ModelError(ErrorKind.TRANSIENT, "timeout", message) from None
    finally:
        with home.store.write() as tx:
            ledger.settle(tx, call_id, quote, outcome, usage or usual, estimated=usage is None)
