"""What a request must pass before the console or Dagster's webserver sees it."""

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
    acting_paths: Collection[str] = (),
) -> ASGIApp:
    """`acting_paths` are those where even a GET can change something.

    With a token any `Host` will do: a page that points its own name at us has no token to send.
    """
    if max_body_bytes is not None:
        app = BodyLimit(app, max_body_bytes)
    if token is None:
        return NoFraming(LoopbackOnly(SameOrigin(app, acting_paths)))
    return NoFraming(SameOrigin(NeedsToken(app, token), acting_paths))
