"""What `dagster dev -w workspace.yaml` loads: the definitions, on a development home."""

import os
from pathlib import Path

import dagster as dg

from backline.definitions import build_definitions
from resources.errors import Refused
from resources.home import DEVELOPMENT_HOME

# These settings point at real data or real people. The provider's key is kept.
_DROPPED = ("DATABASE_URL", "BROKER_URL", "WEBHOOK_URL", "BILIBILI_COOKIES", "LIBRARY")


@dg.definitions
def defs() -> dg.Definitions:
    if not Path("dagster.yaml").exists():
        raise Refused("Start `dagster dev` in Backline's folder, which has its dagster.yaml.")
    for name in list(os.environ):
        if name.upper() in (f"BACKLINE_{each}" for each in ("HOME", *_DROPPED)):
            del os.environ[name]
    os.environ["BACKLINE_HOME"] = str(Path.cwd() / DEVELOPMENT_HOME)
    return build_definitions()
