"""Each role's versioned instructions. A `skill_defect` adds a version, and a person can revert it.

Version 1 ships with Backline. The store holds the later ones.
"""

import difflib
from dataclasses import dataclass
from typing import get_args

import sqlalchemy as sa

from pipelines.agent_org.records import Role
from pipelines.agent_org.roles.briefing import prompt
from pipelines.agent_org.tables import skills
from resources import clock
from resources.errors import Refused

ROLES: tuple[Role, ...] = get_args(Role)
MAX_CHARACTERS = 3000


@dataclass(frozen=True)
class Skill:
    role: Role
    version: int
    text: str
    bug_id: str | None
    in_use: bool

    def diff_from(self, older: "Skill") -> str:
        old, new = (f"{self.role} version {each.version}" for each in (older, self))
        lines = older.text.splitlines(), self.text.splitlines()
        return "\n".join(difflib.unified_diff(*lines, old, new, lineterm=""))


def versions(tx: sa.Connection, role: Role) -> list[Skill]:
    rows = tx.execute(skills.select().filter_by(role=role).order_by(skills.c.version)).all()
    shipped = Skill(role, 1, prompt(f"{role}_skill"), None, not any(row.in_use for row in rows))
    return [shipped, *(Skill(role, r.version, r.text, r.bug_id, r.in_use) for r in rows)]


def current(tx: sa.Connection, role: Role) -> Skill:
    return next(skill for skill in versions(tx, role) if skill.in_use)


def instructions(tx: sa.Connection, role: Role) -> str:
    return f"{prompt(role)}\n\nYour habits:\n{current(tx, role).text}"


def add(tx: sa.Connection, role: Role, text: str, bug_id: str) -> int:
    version = versions(tx, role)[-1].version + 1
    row = {"role": role, "version": version, "text": text, "bug_id": bug_id, "at": clock.now()}
    tx.execute(skills.insert(), row | {"in_use": False})
    use(tx, role, version)
    return version


def use(tx: sa.Connection, role: Role, version: int) -> None:
    last = versions(tx, role)[-1].version
    if not 1 <= version <= last:
        raise Refused(f"The {role}'s skill has no version {version}. Its newest is {last}.")
    tx.execute(skills.update().filter_by(role=role).values(in_use=skills.c.version == version))
