"""A child of `backline up` that runs a module of Dagster's: the code server or the daemon."""

import runpy
import sys
from contextlib import closing

from resources.runtime import DAEMON_MODULE, literal_paths


def main() -> None:
    literal_paths.install()
    # The daemon starts last, so it can do without the memory that this takes.
    if (module := sys.argv.pop(1)) != DAEMON_MODULE:
        _make_tables()
    runpy.run_module(module, run_name="__main__")


def _make_tables() -> None:
    """Make Dagster's tables under a lock. Its own opening would race the webserver's."""
    from backline import registry
    from resources.home import open_home

    with closing((home := open_home()).store):
        registry.open_instance(home).dispose()


if __name__ == "__main__":
    main()
