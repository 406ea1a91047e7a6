"""How Backline runs on Dagster. The only place that touches Dagster's private API."""

from pathlib import Path

LOCATION = "backline"
DEFINITIONS_MODULE = "backline.definitions"
DAEMON_MODULE = "dagster._daemon"
RELEASE_FOLDER = str(Path(__file__).resolve().parents[2])
