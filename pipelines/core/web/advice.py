"""What a person should do about an item, looked up by its reason."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from pipelines.core.views import Status
from resources.frozen import Frozen
from resources.translation import N_


class Advice(Frozen):
    """One table of an `advice.toml`. Its name is a reason code, and `codes` may list more."""

    # A CSS class.
    family: str
    heading: str
    todo: str
    # The label of the button that resumes the item. Empty where a retry cannot work.
    button: str = N_("Resume")
    # An address and its label.
    link: tuple[str, str] | None = None
    show_message: bool = True
    codes: tuple[str, ...] = ()


def load(folder: Path) -> dict[str, Advice]:
    """Read the folder's `advice.toml`, if it has one."""
    path = folder / "advice.toml"
    tables = tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
    named = {name: Advice(**table) for name, table in tables.items()}
    return {code: each for name, each in named.items() for code in (name, *each.codes)}


def for_item(status: Status, by_reason: Mapping[str, Advice]) -> Advice | None:
    """Choose the advice. An item that needs a person gets some even for an unknown reason."""
    if not (status.item.kind.runs or status.is_active):
        return None
    if known := by_reason.get(status.reason or ""):
        return known
    if not status.needs_person:
        return None
    return Advice(
        family="machine",
        heading=N_("It has stopped"),
        todo=N_("Fix the cause, then continue. What was finished is kept."),
        button=N_("Resume") if status.is_active else N_("Retry"),
    )
