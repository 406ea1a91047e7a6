"""The child of `backline up` that loads the code once, and starts every run from it."""

import gc
import sys
from importlib import import_module
from pathlib import Path

from resources.runtime import run_server

# What Dagster and the model's client import only in a run. None of them starts a thread.
_PRELOADED = ("upath", "resources.llm.client", "openai.resources.chat", "httpcore2")


def main(instance_folder: str) -> None:
    gc.set_threshold(100_000, 20, 20)  # As the command does.
    # First, so that requests wait in the pipe during the imports.
    if (pipe := run_server.open_pipe(Path(instance_folder))) is None:
        run_server.idle(Path(instance_folder))  # The code server starts the runs.

    import dagster as dg

    from backline import registry
    from pipelines.core.dagster.dispatching import dispatch_now
    from resources.home import open_home
    from resources.runtime import execute_run

    repository, kinds = execute_run.load_definitions(), registry.kinds()
    of_kinds = [module for kind in kinds if kind.runs for module in kind.runs.preload]
    for module in (*_PRELOADED, *of_kinds):
        import_module(module)

    def dispatch() -> None:
        with dg.DagsterInstance.get() as instance:
            dispatch_now(open_home(), instance, kinds, repository.get_job)

    run_server.serve(Path(instance_folder), pipe, execute_run.execute, dispatch)


if __name__ == "__main__":
    main(*sys.argv[1:])
