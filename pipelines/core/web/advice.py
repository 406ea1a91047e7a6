"""What a person should do about an item, looked up by its reason."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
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
    # The question to ask before that button acts.
    confirm: str = ""
    # An address, in which `{id}` is the item's id, and its label.
    link: tuple[str, str] | None = None
    show_message: bool = True
    codes: tuple[str, ...] = ()


def load(folder: Path) -> dict[str, Advice]:
    """Read the folder's `advice.toml`, if it has one."""
    path = folder / "advice.toml"
    tables = tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
    named = {name: Advice(**table) for name, table in tables.items()}
    return {code: each for name, each in named.items() for code in (name, *each.codes)}


@dataclass
class Advisor:
    """All the advice. A kind's own comes before the shared."""

    shared: Mapping[str, Advice]
    by_kind: dict[str, Mapping[str, Advice]] = field(default_factory=dict)

    def for_item(self, status: Status) -> Advice | None:
        """Choose the advice. An item that needs a person gets some even for an unknown reason."""
        kind, reason = status.item.kind, status.reason or ""
        if not (kind.runs or status.is_active):
            return None
        if known := self.by_kind.get(kind.name, {}).get(reason) or self.shared.get(reason):
            return known
        if not status.needs_person:
            return None
        return Advice(
            family="machine",
            heading=N_("It has stopped"),
            todo=N_("Fix the cause, then continue. What was finished is kept."),
            button=N_("Resume") if status.is_active else N_("Retry"),
        )
