"""The tags by which a client finds an item's runs, and its state on the newest of them."""

import dagster as dg

from pipelines.core import views
from pipelines.core.kind import Item, Kind
from resources.home import Home
from resources.runtime.tags import (
    ID_TAG,
    KIND_TAG,
    REASON_TAG,
    SLOTS_TAG,
    STATE_TAG,
    TITLE_TAG,
    tag_value,
)


def of_job(kind: Kind) -> dict[str, str]:
    """Return the tags of a job that works on items of this kind, within its slots."""
    return {KIND_TAG: kind.name, SLOTS_TAG: kind.name}


def of_item(home: Home, item: Item) -> dict[str, str]:
    with home.store.read() as tx:
        return of_status(views.status(tx, item))


def of_status(status: views.Status) -> dict[str, str]:
    item = status.item
    tags = {ID_TAG: item.id, KIND_TAG: item.kind.name, STATE_TAG: status.state}
    tags[TITLE_TAG] = tag_value(status.title)
    return tags | {REASON_TAG: status.reason} if status.reason else tags


def put(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    """Set tags on a run. A tag cannot be removed, so an outdated reason becomes empty."""
    if run := instance.get_run_by_id(run_id):
        tags = {REASON_TAG: "", **tags} if REASON_TAG in run.tags else tags
        if not tags.items() <= run.tags.items():
            instance.add_run_tags(run_id, tags)
