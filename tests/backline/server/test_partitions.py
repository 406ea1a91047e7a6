"""What a person who has only Dagster's UI sees of an item, in each of its states."""

import pytest

from tests.contract.subjects import Song, Stream, Task
from tests.support.driver import eventually, verses
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import FILES, GOAL, TESTS, ScriptedAgents, no_fix
from tests.support.graphql_page import Api
from tests.support.repositories import make_repository

pytestmark = pytest.mark.timeout(900)

ASSETS = {
    "song": ["song_analysis"],
    "stream": ["stream_ingest", "stream_split", "stream_collection_a"],
    "task": ["task_plan", "task_change", "task_verdict"],
}
PARTITION = """query ($asset: String!, $id: String!) {
  assetNodeOrError(assetKey: {path: [$asset]}) {
  ... on AssetNode {
    assetMaterializations(partitions: [$id]) { metadataEntries { label } }
    assetPartitionStatuses { ... on DefaultPartitionStatuses {
      green: materializedPartitions red: failedPartitions
      running: materializingPartitions grey: unmaterializedPartitions } } } } }"""
TABLE = """{ assetOrError(assetKey: {path: ["items"]}) { ... on Asset { assetMaterializations {
  metadataEntries { ... on TableMetadataEntry { table { records } } } } } } }"""
CHECK = """query ($asset: String!, $name: String!, $id: String) {
  assetCheckExecutions(assetKey: {path: [$asset]}, checkName: $name, limit: 1, partition: $id) {
    evaluation { success } } }"""
STOP = """mutation ($id: String!) { stopSensor(id: $id) { __typename } }"""
DISPATCH = """{ sensorOrError(sensorSelector: {repositoryLocationName: "backline",
  repositoryName: "__repository__", sensorName: "dispatch"}) { ... on Sensor { id } } }"""


class Ui(Api):
    def __init__(self, backline):
        self.backline, self.stack = backline, backline.up()
        super().__init__(self.stack.port)
        self._execute(STOP, {"id": self._execute(DISPATCH)["sensorOrError"]["id"]})

    def shows(self, colours):
        """Wait until every asset tells each item's state, and its last asset has that colour."""
        for item_id, wanted in colours.items():
            item = self.backline.show(item_id)
            assets = ASSETS[item["kind"]]
            facts = {name: item[name] or "" for name in ("title", "state", "reason")}
            facts["console"] = f"http://127.0.0.1:{self.stack.console_port}/items/{item_id}"
            for asset in assets:
                self.wait(lambda a=asset, i=item_id, f=facts: f.items() <= self.state(a, i).items())
                is_result = asset == assets[-1] and wanted == "green"
                assert is_result or "'state'" not in str(self.partition(asset, item_id))
            self.wait(lambda a=assets[-1], i=item_id, w=wanted: self.colour(a, i) in w)
            self.wait(lambda i=item_id, f=facts: f'"{f["state"]}"' in self.row(i))

    def wait(self, condition):
        eventually(condition, every=0.5)

    def partition(self, asset, item_id):
        return self._execute(PARTITION, {"asset": asset, "id": item_id})["assetNodeOrError"]

    def colour(self, asset, item_id):
        colours = self.partition(asset, item_id)["assetPartitionStatuses"]
        order = ("running", "red", "green", "grey")
        return next(name for name in order if item_id in colours[name])

    def row(self, item_id):
        events = self._execute(TABLE)["assetOrError"].get("assetMaterializations")
        if not events:  # The first table follows the first observations.
            return ""
        assert len(events) <= 2  # The older one is about to be deleted.
        (table,) = (each["table"] for each in events[0]["metadataEntries"] if each)
        return next((row for row in table["records"] if item_id in row), "")

    def passed(self, asset, name, item_id):
        found = self._execute(CHECK, {"asset": asset, "name": name, "id": item_id})
        return found["assetCheckExecutions"][0]["evaluation"]["success"]


def test_each_kind_shows_each_of_its_states(backline, model, home, tmp_path):
    subjects = [each(backline, model, home) for each in (Song, Stream, Task)]
    song, stream, task = ids = [each.submit() for each in subjects]
    backline("cancel", song)  # While `up` is off.
    ui = Ui(backline)
    ui.shows({song: "grey"})
    for item_id in ids:
        backline("cancel", item_id)
    eventually(lambda: all(run.is_finished for run in backline.runs()))
    ui.shows(dict.fromkeys(ids, "grey red"))

    for item_id in ids:
        backline("retry", item_id, "--detach")
    ui.shows(dict.fromkeys(ids, "grey red"))

    model.behave()
    model.hold(lambda request: True)
    commands = [backline.start("retry", item_id) for item_id in ids]
    eventually(lambda: len(model.requests) == 3, 180)
    ui.shows({song: "running", stream: "running", task: "grey"})

    waits = error(429, headers={"retry-after": "3600"})
    for item_id, command in zip(ids, commands, strict=True):
        backline("cancel", item_id)
        command.finish()
    model.script = lambda request: error(401)
    assert [backline("retry", item_id).code for item_id in ids] == [1, 3, 3]
    ui.shows({song: "red", stream: "red", task: "grey"})

    model.script = lambda request: waits
    assert {backline.json("retry", each).item["reason"] for each in ids} == {"waiting_for_quota"}
    ui.shows(dict.fromkeys(ids, "grey red"))

    for item_id, subject in zip(ids, subjects, strict=True):
        subject.answer_well()
        assert backline("retry", item_id).code == 0
    ui.shows(dict.fromkeys(ids, "green"))
    assert ui.passed("task_verdict", "verdict_passed", task)
    assert ui.passed("stream_split", "clips_are_whole", stream)
    assert not ui.passed("stream_split", "songs_are_named", stream)

    model.script = lambda request: error(400) if "0002" in str(request.line) else None
    partial = backline.json("song", backline.write(verses(2, "the day"))).item
    agents = ScriptedAgents(model)
    agents.script("Handover", no_fix("# one"), no_fix("# two"), no_fix("# three"))
    repo = make_repository(tmp_path / "pages", FILES)
    wrong = backline.json("task", GOAL, "--repo", repo, "--test", TESTS).item
    assert (partial["state"], wrong["state"]) == ("partial", "blocked_pending_human")
    ui.shows({partial["id"]: "red", wrong["id"]: "red"})
    assert not ui.passed("task_verdict", "verdict_passed", wrong["id"])
    assert ui.passed("task_verdict", "verdict_passed", task)

    # Green follows the result, also where no run says so.
    backline("redo", song, "1", "--detach")
    backline("cancel", song)
    finished = backline.show(song)["state"] == "succeeded"
    ui.shows({song: "green" if finished else "grey"})
