from contextlib import ExitStack

import pytest

from resources.home import open_home
from tests.support.postgres import postgres


@pytest.fixture
def new_database():
    """Each call gives the URL of an empty PostgreSQL database."""
    with ExitStack() as made:
        yield lambda: made.enter_context(postgres())


@pytest.fixture(params=["sqlite", "postgresql"])
def home(request, new_database, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("BACKLINE_DATABASE_URL", new_database())
    home = open_home()
    yield home
    home.store.close()
