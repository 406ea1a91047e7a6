"""A child of `backline up` that runs a module of Dagster's: the code server or the daemon."""

import runpy
import sys
from contextlib import closing

from backline import registry
from resources.home import open_home


def main() -> None:
    # Dagster's own opening takes no lock, so in a new home it would race others to make the tables.
    # Ours also makes it take the home's path literally.
    with closing((home := open_home()).store):
        registry.open_instance(home).dispose()
    runpy.run_module(sys.argv.pop(1), run_name="__main__")


if __name__ == "__main__":
    main()
