"""The inbox sensor: a file that is dropped into the home becomes an item."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core import inbox
from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Kind
from resources.home import Home
from sensors.work_in_runs import sensor_with_job


def inbox_sensor(kinds: Sequence[Kind]) -> dg.SensorDefinition:
    folders = [kind.inbox for kind in kinds if kind.inbox]

    def find(home: Home, _instance: dg.DagsterInstance) -> list[str]:
        found = []
        for folder in folders:
            with skipping_errors(f"the inbox folder {folder.name}"):
                found += [f"{folder.name}/{name}" for name in inbox.new_files(home, folder)]
        return found

    def submit(home: Home, _instance: dg.DagsterInstance) -> list[str]:
        taken = []
        for folder in folders:
            with skipping_errors(f"the inbox folder {folder.name}"):
                taken += inbox.take_new_files(home, folder)
        return [file.problem or f"{file.name} is queued as {file.item_id}." for file in taken]

    about = "Queues each new file of the inbox, once it has stopped growing."
    return sensor_with_job("inbox", "read_inbox", about, find=find, do=submit)
