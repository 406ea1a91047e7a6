"""The public interface as a list of names. After an addition, record it:

python -m tests.releases.interface > tests/releases/interface.txt
"""

import click

from backline import registry
from backline.cli import cli
from backline.console.app import create_app
from backline.definitions import defs
from pipelines.deploys.config import Config
from pipelines.song_analysis.exports import FORMATS
from resources.settings import Settings


def offered():
    return sorted({*_commands(), *_dagster(), *_the_rest()})


def _commands():
    for name, command in cli.commands.items():
        yield f"command {name}"
        for parameter in command.params:
            choices = parameter.type.choices if isinstance(parameter.type, click.Choice) else ()
            for spelling in parameter.opts:
                yield f"command {name} {spelling}"
                yield from (f"command {name} {spelling} {choice}" for choice in choices)


def _dagster():
    yield from (f"asset {key.to_user_string()}" for key in defs.resolve_all_asset_keys())
    yield from (f"sensor {each.name}" for each in defs.sensors)
    yield from (f"schedule {each.name}" for each in defs.schedules)
    for job in defs.jobs:
        yield f"job {job.name}"
        if flat := getattr(job, "config_mapping", None):
            yield from (f"job {job.name} {name}" for name in flat.config_schema.config_type.fields)


def _the_rest():
    yield from (f"setting {name}" for name in Settings.model_fields)
    yield from (f"deploy config {name}" for name in Config.model_fields)
    yield from (f"export {name} {format.suffix}" for name, format in FORMATS.items())
    for route in create_app(None, "").routes:
        yield from (
            f"route {way} {route.path}" for way in getattr(route, "methods", ()) if way != "HEAD"
        )
    yield from (
        f"edge {each.name} {old} {new}" for each in registry.machines() for old, new in each.edges
    )
    for each in registry.kinds():
        yield from (f"exit {each.name} {state} {code}" for state, code in each.exit_codes.items())


def json_fields(items):
    """The names in these items' JSON, to any depth."""
    return {name for item in items for name in fields_of(item, item["kind"])}


def fields_of(value, path):
    if isinstance(value, list):
        return {name for each in value for name in fields_of(each, f"{path}[]")}
    if isinstance(value, dict):
        return {path}.union(*(fields_of(part, f"{path}.{name}") for name, part in value.items()))
    return {path}


if __name__ == "__main__":
    print(*offered(), sep="\n")
