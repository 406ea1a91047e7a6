"""A child of `backline up` that runs a module of Dagster's: the code server or the daemon."""

import runpy
import sys
from contextlib import closing

from dagster import DagsterInstance

from resources.runtime import DAEMON_MODULE, literal_paths, servers


def main() -> None:
    literal_paths.install()
    if (module := sys.argv.pop(1)) == DAEMON_MODULE:
        servers.refresh_only_after_errors()
    else:  # The daemon starts last, so it can do without the memory that this takes.
        servers.share_with_ticks(_open_instance())
    runpy.run_module(module, run_name="__main__")


def _open_instance() -> DagsterInstance:
    """Open the instance, and make its tables under a lock. Dagster would race the webserver."""
    from backline import registry
    from resources.home import open_home

    with closing((home := open_home()).store):
        return registry.open_instance(home)


if __name__ == "__main__":
    main()
