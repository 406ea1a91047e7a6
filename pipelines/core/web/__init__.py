"""How a kind adds to the console.

Its `web` module has `WEB`, a `Web`. The `templates/`, `static/` and `advice.toml` beside that
module are found by their names. An item's page is `<kind>.html`, or else the generic `item.html`.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from starlette.requests import Request
from starlette.routing import Route

from pipelines.core import request as requests
from pipelines.core.kind import Item, Kind
from pipelines.core.views import Status
from pipelines.core.web.pages import Form, action, home_of
from resources.home import Home
from resources.translation import _

# An item, or one move of its history, as `--json` prints it.
Fields = Mapping[str, Any]
_RETRIED = ("queued", "running")


@dataclass(frozen=True)
class StepSummary:
    running: list[str]
    last_failed: str | None
    retries: int


class ItemPage:
    """What an item's page shows beyond its status. A kind overrides what differs."""

    failed_states: Collection[str] = ("failed",)
    running_states: Collection[str] = ("running",)

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
        """The variables that the kind's own template needs."""
        return {}

    def cancel_effect(self, status: Status) -> str:
        """Say what canceling the item now would do."""
        return _("It stops. Finished work is kept, and a retry does the rest.")

    def delete_effect(self, status: Status) -> str:
        """Say what deleting the item now would do."""
        return _("Its results and history are removed for good. Your own files are not touched.")

    def step_name(self, item: Fields, key: str) -> str:
        """The name to show for a step, given the last part of its id."""
        return key

    def failed_check(self, move: Fields) -> str | None:
        """The check that this move shows to have found a fault, although no step failed."""
        return None

    def is_item_retry(self, move: Fields) -> bool:
        """Whether a move of the item itself counts as a retry."""
        return False

    def summarize_steps(self, kind: Kind, item: Fields) -> StepSummary:
        """Read the running steps, the last failure and the retries from the item's history."""
        machines = {machine.name for machine in kind.step_machines}
        states: dict[str, str] = {}
        last_failed, retries = None, 0
        for move in item["history"]:
            last_failed = self.failed_check(move) or last_failed
            if move["machine"] in machines:
                name = self.step_name(item, re.split(r"[/:]", move["subject"])[-1])
                states[name] = move["to"]
                retries += move["from"] in self.failed_states and move["to"] in _RETRIED
                if move["to"] in self.failed_states:
                    last_failed = f"{name} ({move['reason']})" if move["reason"] else name
            else:
                retries += self.is_item_retry(move)
        running = [name for name, state in states.items() if state in self.running_states]
        return StepSummary(running, last_failed, retries)


@dataclass(frozen=True)
class SubmitForm:
    """A form on the home page, with the fields of `request`."""

    path: str
    heading: str
    button: str
    request: type[requests.Request]
    submit: Callable[[Home, Any], Item]
    # For inputs beyond the request's: a template that extends `submit_form.html`, and a function
    # that submits them. Where it returns None, `submit` is used.
    template: str = "submit_form.html"
    submit_extra: Callable[[Home, Form], Item | None] = lambda home, form: None
    # How much larger than the usual limit its request may be.
    upload_bytes: int = 0

    def route(self) -> Route:
        def post(request: Request, form: Form) -> str:
            home = home_of(request)
            item = self.submit_extra(home, form) or self.submit(home, form.parse(self.request))
            return f"/items/{item.id}"

        return action(self.path, post)


@dataclass(frozen=True)
class Web:
    """Everything that one pipeline package adds to the console."""

    # By kind name. The package's advice applies to these kinds.
    pages: Mapping[str, ItemPage]
    routes: Sequence[Route] = ()
    forms: Sequence[SubmitForm] = ()
    # The label of each link in the top bar, by its address.
    navigation: Mapping[str, str] = field(default_factory=dict)
    template_globals: Mapping[str, object] = field(default_factory=dict)
