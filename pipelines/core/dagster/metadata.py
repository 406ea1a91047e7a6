"""Data frames as Dagster's UI shows them."""

import json
from typing import TYPE_CHECKING

import dagster as dg

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 200


def table(frame: "pd.DataFrame") -> dg.TableMetadataValue:
    """Convert a frame to table metadata. Unlike Markdown, that keeps users' text as text."""
    rows = json.loads(frame.head(_ROWS_SHOWN).to_json(orient="records", date_format="iso"))
    columns = [dg.TableColumn(str(name), str(kind)) for name, kind in frame.dtypes.items()]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], dg.TableSchema(columns))
