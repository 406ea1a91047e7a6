"""The list of pipeline packages. Their modules are imported only when they are needed."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import dagster as dg

    from pipelines.core.kind import Item, Kind
    from resources.home import Home
    from resources.runtime.instance_config import RunLimit
    from resources.settings import Settings
    from resources.store.machines import Machine

PACKAGES = [
    "pipelines.song_analysis",
    "pipelines.stream_clips",
    "pipelines.agent_org",
    "pipelines.deploys",
    "pipelines.upkeep",
]


def modules(name: str) -> list[ModuleType]:
    """Import a module, such as `kind`, `cli` or `web`, from each package that has it."""
    paths = (f"{package}.{name}" for package in PACKAGES)
    return [import_module(path) for path in paths if find_spec(path)]


def kinds() -> list["Kind"]:
    return [kind for module in modules("kind") for kind in module.KINDS]


def mistakes_in(settings: "Settings") -> list[str]:
    """Return what the pipelines would refuse in these settings, once they came to use them."""
    found = []
    for module in modules("settings_checks"):
        for check in module.checks(settings):
            try:
                check()
            except Exception as error:  # A value that crashes a check would crash its user.
                found.append(str(error))
    return list(dict.fromkeys(found))


def linked_items(home: "Home", items: Sequence["Item"]) -> list["Item"]:
    """Return the items of other kinds that a foreground command runs together with these."""
    from sensors import song_links

    return song_links.linked_items(home, items)


def machines() -> list["Machine"]:
    from pipelines.upkeep.retention import RETENTION
    from resources.limits.budgets import GUARDRAIL
    from resources.limits.quota import WAIT

    of_kinds = [each for kind in kinds() for each in (kind.machine, *kind.step_machines)]
    return [*of_kinds, GUARDRAIL, WAIT, RETENTION]


def item_states() -> list[str]:
    return sorted({state for kind in kinds() for state in (*kind.active, *kind.exit_codes)})


def run_limits(home: "Home") -> list["RunLimit"]:
    from resources.runtime.instance_config import RunLimit

    return [
        RunLimit(kind.name, runs.slots_in(home), runs.queue, isinstance(runs.slots, int))
        for kind in kinds()
        if (runs := kind.runs)
    ]


def open_instance(home: "Home") -> "dg.DagsterInstance":
    """Open the home's Dagster instance, with every kind's limit on runs and its queue."""
    from resources.runtime import instance

    return instance.open_instance(home, run_limits(home))
