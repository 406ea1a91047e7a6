"""Which faults a case meets, and where. A seed and the case's number decide all of it."""

import random
from dataclasses import dataclass

from resources.fault_points import Point

KINDS = ("song", "stream", "task", "deploy")
DATABASES = ("sqlite", "postgresql")
FAULTS = ("kill", "kill_all", "freeze", "db_restart", "disk_full", "dropped", "lost", "kill_up")
REPLY_FAULTS = ("dropped", "lost")
FAULTS_PER_CASE = 6
# Under a real `backline up`, one for each database.
UP_CASES = (-2, -1)

# About how often an item passes each point when nothing goes wrong.
_STREAM = {Point.CLAIM: 1, Point.FILE_WRITE: 3}
_PASSES = {
    "song": {"lines": {Point.CLAIM: 1, Point.COMMIT: 30, Point.MODEL_CALL: 7, Point.FILE_WRITE: 2}},
    "stream": {
        "bilibili": _STREAM | {Point.COMMIT: 25, Point.SITE_WRITE: 9},
        "folder": _STREAM | {Point.COMMIT: 12, Point.FILE_WRITE: 9},
        "subtitles": {Point.CLAIM: 3, Point.COMMIT: 55, Point.MODEL_CALL: 3, Point.FILE_WRITE: 24},
    },
    "task": {
        "merge": {
            Point.CLAIM: 3,
            Point.COMMIT: 45,
            Point.MODEL_CALL: 2,
            Point.FILE_WRITE: 4,
            Point.BRANCH_MOVE: 1,
            Point.MERGE: 1,
        }
    },
    "deploy": {
        "sickens": {Point.COMMIT: 14, Point.CUTOVER: 1, Point.REVERT: 1},
        "good": {Point.COMMIT: 10, Point.CUTOVER: 1},
        "forgets": {Point.COMMIT: 6, Point.REVERT: 1},
    },
}
_VARIANTS = {kind: tuple(variants) for kind, variants in _PASSES.items()} | {
    "stream": (*["bilibili"] * 2, "folder", *["bilibili"] * 3, "folder", "subtitles")
}


@dataclass(frozen=True)
class Fault:
    """It fires the `nth` time that `place` is reached, and lasts for `ticks` of the sensors."""

    name: str
    place: str
    nth: int
    ticks: int = 0

    def __str__(self):
        return f"{self.name} {self.place} #{self.nth}"


@dataclass(frozen=True)
class Case:
    """One item, in a home of its own."""

    number: int
    kind: str
    variant: str
    database: str
    faults: tuple[Fault, ...]

    def __str__(self):
        return f"case {self.number}: {self.kind} ({self.variant}) on {self.database}"


def case_of(seed, number):
    if number < 0:
        kills = tuple(Fault("kill_up", "during model_call", nth) for nth in (3, 7))
        return Case(number, "song", "up", DATABASES[number % len(DATABASES)], kills)
    dice = random.Random(f"{seed} {number}")
    lap, index = divmod(number, len(KINDS) * len(DATABASES))
    kind, database = KINDS[index // len(DATABASES)], DATABASES[index % len(DATABASES)]
    variant = _VARIANTS[kind][lap % len(_VARIANTS[kind])]
    passes = _PASSES[kind][variant]
    requests = [point for point in passes if point in (Point.MODEL_CALL, Point.SITE_WRITE)]
    names = ["kill", "kill_all", "freeze", "disk_full"]
    names += [*REPLY_FAULTS] * bool(requests)
    if variant == "bilibili" and lap % 3:  # A dropped write mostly ends its case with a question.
        names.remove("dropped")
    dice.shuffle(names)
    names = ["db_restart"] * (database == "postgresql") + names
    # The writes that must never be repeated get the most.
    weights = [n * 2 if point is Point.SITE_WRITE else n**0.5 for point, n in passes.items()]

    def draw(name):
        if name in REPLY_FAULTS:
            point, side = dice.choice(requests), "before"
        else:
            (point,) = dice.choices(list(passes), weights)
            side = dice.choice(("before", "after"))
        return Fault(name, f"{side} {point}", dice.randint(1, passes[point]), dice.randint(2, 6))

    faults = map(draw, (names * 2)[:FAULTS_PER_CASE])
    return Case(number, kind, variant, database, tuple(faults))
