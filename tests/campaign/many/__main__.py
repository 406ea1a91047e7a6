"""Run the campaign of many items: python -m tests.campaign.many --seed 1 2 --faults 100"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from tests.campaign import machine
from tests.campaign.many.report import table
from tests.campaign.many.trial import run_trial
from tests.campaign.plan import DATABASES


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign.many", description=__doc__)
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    parser.add_argument("--database", nargs="+", choices=DATABASES, default=DATABASES)
    parser.add_argument("--faults", type=int, default=100, help="for each seed and database")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the homes and logs in")
    options = parser.parse_args()
    machine.adopt_orphans()
    reports = []
    with ExitStack() as closing:
        folder = options.keep or Path(closing.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=not options.keep)
        for seed, database in product(options.seed, options.database):
            place = folder.resolve() / f"{database}_{seed}"
            reports.append(run_trial(place, seed, database, options.faults))
            print(reports[-1], flush=True)
    print(table(reports))
    return any(report.breaches for report in reports)


sys.exit(main())
