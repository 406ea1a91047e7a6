"""Submitting a haiku. The same request always gives the same item."""

from pipelines.core.commands import retry_in
from pipelines.core.kind import Item, RetryRequest, Source
from resources.digest import digest
from resources.errors import Refused
from resources.llm.providers import HOW_TO_ADD_A_MODEL, choose_model
from resources.store.database import insert_if_new
from resources.text import printable
from tests.example_kind.kind import HAIKU, HAIKUS


def submit(home, request):
    if (model := choose_model(home.settings, request.model)) is None:
        raise Refused(f"A haiku needs a model: {HOW_TO_ADD_A_MODEL}.")
    item = Item(HAIKUS, f"haiku-{digest(request.topic, model)}")
    row = HAIKU.new_row(item.id, title=printable(request.topic), model=model)
    with home.store.write() as tx:
        if not insert_if_new(tx, HAIKU.table, row):
            retry_in(tx, item, RetryRequest(Source.RESUBMISSION))
    return item
