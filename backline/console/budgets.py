"""The page of budgets."""

from starlette.routing import Route

ROUTES: list[Route] = []
