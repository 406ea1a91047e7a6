"""What a person should do about an item, looked up by its reason."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from pipelines.core.views import Status
from resources.frozen import Frozen

_DEFAULT_TODO = "Fix the cause, then continue. What was finished is kept."


class Advice(Frozen):
    """One table of an `advice.toml`. `family` is a CSS class; `link` is an address and a label."""

    family: str
    heading: str
    todo: str
    button: str = "Resume"
    link: tuple[str, str] | None = None
    show_message: bool = True


def load(folder: Path) -> dict[str, Advice]:
    """Read the folder's `advice.toml`, if it has one."""
    path = folder / "advice.toml"
    tables = tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
    return {reason: Advice(**table) for reason, table in tables.items()}


def for_item(status: Status, by_reason: Mapping[str, Advice]) -> Advice | None:
    """Choose the advice. An item that needs a person gets some even for an unknown reason."""
    if not (status.item.kind.runs or status.is_active):
        return None
    if known := by_reason.get(status.reason or ""):
        return known
    if not status.needs_person:
        return None
    heading = (status.reason or status.state).replace("_", " ").capitalize()
    button = "Resume" if status.is_active else "Retry"
    return Advice(family="machine", heading=heading, todo=_DEFAULT_TODO, button=button)
