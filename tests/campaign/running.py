"""Case after case until enough faults have fired, and the table of them."""

import multiprocessing
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from itertools import chain, count, islice, product

from tests.campaign import machine
from tests.campaign.plan import DATABASES, FAULTS, KINDS, UP_CASES, case_of
from tests.campaign.real_stack import try_under_up
from tests.campaign.trial import Trial, Verdict
from tests.campaign.world import Worlds


def campaign(folder, options):
    """Most of a case is waiting, so several lanes may share the work."""
    forks = multiprocessing.get_context("fork")
    taken, fired = forks.Value("i"), forks.Value("i")

    def next_case():
        with taken.get_lock():
            index, taken.value = taken.value, taken.value + 1
        numbers = options.case or (chain(UP_CASES, count()) if fired.value < options.faults else ())
        return next((case_of(options.seed, n) for n in islice(numbers, index, None)), None)

    def lane(folder, line):
        machine.adopt_orphans()
        folder.mkdir()
        with ExitStack() as closing:
            worlds, verdicts = Worlds(folder, closing), []
            for case in iter(next_case, None):
                verdicts.append(_try(worlds, case))
                with fired.get_lock():
                    fired.value += len(verdicts[-1].fired)
        line.send(verdicts)

    lines = []
    for number in range(options.lanes):
        line, theirs = forks.Pipe()
        forks.Process(target=lane, args=(folder / f"lane{number}", theirs)).start()
        theirs.close()
        lines.append(line)
    return [verdict for line in lines for verdict in line.recv()]


def _try(worlds, case):
    began = time.monotonic()
    with worlds.fresh(f"{case.variant}_{case.database}_{abs(case.number)}", case.database) as world:
        try:
            verdict = (
                try_under_up(case, world) if case.variant == "up" else Trial(case, world).run()
            )
        except Exception:
            verdict = Verdict(case, breaches=[f"it cannot be judged: {traceback.format_exc()}"])
    word = "BROKEN" if verdict.breaches else "asks a person" if verdict.asks_a_person else "ok"
    faults = ", ".join(map(str, verdict.fired))
    said = f"{case}: {word} in {time.monotonic() - began:.0f} s, after {faults}"
    print("\n    ".join([said, *verdict.breaches]), flush=True)
    return verdict


def table(verdicts):
    heads = ("kind", "database", *FAULTS, "faults", "items", "ask a person", "broken")
    rows = [heads, ["---"] * len(heads)]
    for kind, database in product(KINDS, DATABASES):
        if some := [v for v in verdicts if (v.case.kind, v.case.database) == (kind, database)]:
            rows.append((kind, database, *_counts(some)))
    rows.append(("all", "both", *_counts(verdicts)))
    places = Counter(fault.place for verdict in verdicts for fault in verdict.fired)
    by_place = ", ".join(f"{place} {n}" for place, n in places.most_common())
    return "\n".join(["", *(f"| {' | '.join(map(str, row))} |" for row in rows), "", by_place])


def _counts(verdicts):
    fired = Counter(fault.name for verdict in verdicts for fault in verdict.fired)
    ask = sum(verdict.asks_a_person for verdict in verdicts)
    broken = sum(bool(verdict.breaches) for verdict in verdicts)
    return *(fired[name] for name in FAULTS), fired.total(), len(verdicts), ask, broken
