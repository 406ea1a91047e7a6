"""The page of deploys."""

from starlette.routing import Route

ROUTES: list[Route] = []
