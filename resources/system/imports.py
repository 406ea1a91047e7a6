"""Defer or prefetch slow imports, to keep commands quick."""

import importlib
import importlib.machinery
import importlib.util
import sys
import threading
from pathlib import Path
from typing import Any


def defer(name: str) -> None:
    """Run a subpackage's `__init__` only when one of its names is used, not when it is imported.

    Its modules still import as usual. This does nothing once its library is loaded.
    """
    library, *between, _ = name.split(".")
    if library in sys.modules or not (top := importlib.util.find_spec(library)):
        return
    folders = [str(Path(each, *between)) for each in top.submodule_search_locations or ()]
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if not (spec and (loader := spec.loader)):
        return
    module = importlib.util.module_from_spec(spec)

    def load_for(attribute: str) -> Any:
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, attribute)

    vars(module)["__getattr__"] = load_for
    sys.modules.setdefault(name, module)


def prefetch(*names: str) -> None:
    """Import on a thread, while the caller waits for something else."""
    if missing := [name for name in names if name not in sys.modules]:
        load = importlib.import_module
        threading.Thread(target=lambda: [*map(load, missing)], name="import").start()
