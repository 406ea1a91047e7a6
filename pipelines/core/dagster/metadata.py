"""Items and data frames as Dagster's UI shows them."""

import json
from typing import TYPE_CHECKING, Any

import dagster as dg

from pipelines.core.kind import Item
from pipelines.core.views import Status
from resources.home import Home

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 200


def of_status(home: Home, status: Status) -> dict[str, Any]:
    """Return what an item is, its state and its files. Only its newest event may have these."""
    files = {f"file: {name}": dg.MetadataValue.path(path) for name, path in status.files.items()}
    return {
        "title": status.title,
        "state": str(status.state),
        "reason": status.reason or "",
        "message": status.message or "",
        "needs a person": status.needs_person,
        "console": console_link(home, status.item),
        **files,
    }


def console_link(home: Home, item: Item) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(f"{home.urls().console}/items/{item.id}")


def table(frame: "pd.DataFrame") -> dg.TableMetadataValue:
    """Convert a frame to table metadata. Unlike Markdown, that keeps users' text as text."""
    rows = json.loads(frame.head(_ROWS_SHOWN).to_json(orient="records", date_format="iso"))
    columns = [dg.TableColumn(str(name), str(kind)) for name, kind in frame.dtypes.items()]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], dg.TableSchema(columns))
