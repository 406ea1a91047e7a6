"""Arguments and flags that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False, allow_dash=True)

item_id = click.argument("item_id", metavar="ID")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object per line.")
detach = click.option("--detach", is_flag=True, help="Only queue it, for `backline up` to run.")
