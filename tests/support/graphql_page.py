"""The exact queries of docs/reference/graphql.md, sent with Dagster's own client."""

import re
from pathlib import Path

from dagster_graphql import DagsterGraphQLClient

from tests.support.driver import eventually

PAGE = (Path(__file__).resolve().parents[2] / "docs/reference/graphql.md").read_text("utf-8")
QUERIES = {name: text for text, name in re.findall(r"```graphql\n(\w+ (\w+).*?)```", PAGE, re.S)}


class Api(DagsterGraphQLClient):
    def __init__(self, port):
        super().__init__("127.0.0.1", port)
        self.used = set()

    def ask(self, name, **variables):
        self.used.add(name)
        (answer,) = self._execute(QUERIES[name], variables).values()
        return answer

    def command(self, name, **config):
        """Launch a job, and wait for its run to end. Gives the run's tags, or its error."""
        run_id = self.ask(name, config=config)["run"]["runId"]

        def ended():
            run = self.ask("Outcome", run=run_id)
            return run["status"] in ("SUCCESS", "FAILURE") and run

        run = eventually(ended, 180, every=0.5)
        errors = [event["error"]["message"] for event in run["eventConnection"]["events"] if event]
        return _tags(run) if run["status"] == "SUCCESS" else errors[0]

    def follow(self, item_id, state):
        """Wait until the item's newest run says that it is in that state, and give that run."""

        def newest():
            runs = self.ask("Follow", id=item_id)["results"]
            return runs and _tags(runs[0]).get("backline/state") == state and runs[0]

        run = eventually(newest, 180, every=0.5)
        return run | {"tags": _tags(run)}

    def state(self, asset, item_id):
        """The metadata of the partition's newest observation, by label."""
        found = self.ask("State", asset=asset, id=item_id).get("assetObservations", ())
        entries = found[0]["metadataEntries"] if found else ()
        return {each.pop("label"): next(iter(each.values()), None) for each in entries}


def _tags(run):
    return {tag["key"]: tag["value"] for tag in run["tags"]}
