"""What the page of a task shows and does."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from starlette.requests import Request
from starlette.routing import Route


def extra(request: Request, tx: sa.Connection, item: Mapping[str, Any]) -> Mapping[str, Any]:
    return {}


ROUTES: list[Route] = []
