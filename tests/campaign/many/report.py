"""What one trial did and found, and the table of several."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

MANY = 20


@dataclass
class Report:
    seed: int
    database: str
    log: Path
    fired: Counter = field(default_factory=Counter)
    places: Counter = field(default_factory=Counter)
    acts: Counter = field(default_factory=Counter)
    items: Counter = field(default_factory=Counter)
    breaches: list[str] = field(default_factory=list)
    # The processes that a fault was aimed at. Only their items may be charged with a crash.
    hit: set[int] = field(default_factory=set)
    unfinished: int = 0
    among_many: int = 0
    # For how long the slowest kind has finished no step, now and at worst.
    stall: float = 0
    longest_stall: float = 0
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0

    def note(self, text):
        with self.log.open("a") as log:
            print(time.strftime("%H:%M:%S"), text, file=log)

    def fault(self, name, detail="", place=None):
        """Count a fault that has fired, unless no work was there to meet it."""
        self.note(f"fault {name} {place or ''} {detail}")
        if self.unfinished:
            self.fired[name] += 1
            self.places.update([place] if place else [])
            self.among_many += self.unfinished >= MANY

    def act(self, name, subject):
        self.note(f"person {name} {subject}")
        self.acts[name] += 1

    def breach(self, text):
        if text not in self.breaches:
            self.note(f"BREACH {text}")
            self.breaches.append(text)

    def __str__(self):
        head = (
            f"seed {self.seed} on {self.database}: {'BROKEN' if self.breaches else 'ok'} "
            f"in {self.seconds:.0f} s, after {self.fired.total()} faults, {self.among_many} of "
            f"them among {MANY} items or more; the longest stall was {self.longest_stall:.0f} s"
        )
        counts = (_listed(each) for each in (self.fired, self.places, self.items, self.acts))
        return "\n    ".join([head, *counts, *self.breaches])


def table(reports):
    databases = list(dict.fromkeys(report.database for report in reports))
    columns = [
        sum((each.fired for each in reports if each.database == database), Counter())
        for database in databases
    ]
    rows = [("fault", *databases), ["---"] * (len(databases) + 1)]
    for name, _count in sum(columns, Counter()).most_common():
        rows.append((f"`{name}`", *(column[name] for column in columns)))
    rows.append(("all", *(column.total() for column in columns)))
    return "\n".join(["", *(f"| {' | '.join(map(str, row))} |" for row in rows)])


def _listed(counts):
    return ", ".join(f"{name} {n}" for name, n in counts.most_common())
