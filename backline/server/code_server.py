"""The child of `backline up` that runs Dagster's code server, with the given arguments."""

import runpy
from contextlib import closing

from backline import registry
from resources.home import open_home


def main() -> None:
    # Dagster opens the instance with no lock, so in a new home it would race others to make tables.
    with closing((home := open_home()).store):
        registry.open_instance(home).dispose()
    runpy.run_module("dagster", run_name="__main__")


if __name__ == "__main__":
    main()
