"""Run the crash campaign: python -m tests.campaign --seed 1 --faults 200"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.campaign import machine


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="go on until so many have fired")
    parser.add_argument("--case", type=int, nargs="+", help="replay only these cases of the seed")
    parser.add_argument("--lanes", type=int, default=1, help="cases at once")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the homes and logs in")
    options = parser.parse_args()
    machine.take_mounts()
    from tests.campaign import running  # Its imports start threads, which rule a namespace out.

    with ExitStack() as closing:
        folder = options.keep or Path(closing.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=not options.keep)
        verdicts = running.campaign(folder.resolve(), options)
    print(running.table(verdicts))
    return any(verdict.breaches for verdict in verdicts)


sys.exit(main())
