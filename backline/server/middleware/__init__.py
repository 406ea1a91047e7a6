"""The HTTP checks in front of the console and Dagster's webserver."""

from collections.abc import Collection

from starlette.types import ASGIApp

from backline.server.middleware.body import BodyLimit
from backline.server.middleware.sites import LoopbackOnly, NoFraming, SameOrigin
from backline.server.middleware.token import NeedsToken


def guarded(
    app: ASGIApp,
    *,
    token: str | None = None,
    max_body_bytes: int | None = None,
    mutating_paths: Collection[str] = (),
) -> ASGIApp:
    """Wrap an app in the middleware. On `mutating_paths`, even a GET can change something.

    With a token, any `Host` is accepted: a DNS rebinding page has no token to send.
    """
    if max_body_bytes is not None:
        app = BodyLimit(app, max_body_bytes)
    if token is None:
        return NoFraming(LoopbackOnly(SameOrigin(app, mutating_paths)))
    return NoFraming(SameOrigin(NeedsToken(app, token), mutating_paths))
