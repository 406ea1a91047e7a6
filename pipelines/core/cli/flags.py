"""Arguments and flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pipelines.core.request import Request

PATH = click.Path(path_type=Path, readable=False, allow_dash=True)

item_id = click.argument("item_id", metavar="ID")
item_ids = click.argument("item_id", metavar="ID...", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object per line.")
detach = click.option("--detach", is_flag=True, help="Only queue it, for `backline up` to run.")
opens = click.option("--open", "opens", is_flag=True, help="Open the HTML result in your browser.")


def options_of(request: type[Request]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add a flag for each optional field of a request. The command declares the required ones."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(request.inputs()):
            if not each.required:
                is_list = each.type is tuple
                shape = PATH if each.type is Path else str if is_list else each.type
                command = click.option(
                    f"--{each.name.replace('_', '-')}",
                    type=click.Choice(each.choices) if each.choices else shape,
                    multiple=is_list,
                    is_flag=each.type is bool or None,
                    metavar=each.metavar,
                    help=each.description,
                )(command)
        return command

    return decorate
