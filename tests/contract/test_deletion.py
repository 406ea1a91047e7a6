"""Deleting and dismissing, for every kind."""

import dagster as dg
import pytest
import sqlalchemy as sa

from backline import registry
from pipelines.core import deletion, listing
from pipelines.core.listing import ItemFilter
from pipelines.deploys.states import DEPLOYMENT
from resources.store.tables import metadata
from tests.contract.subjects import Bug, Song, Stream
from tests.contract.test_kinds import is_finished, kind_of, run_until_idle
from tests.support.driver import eventually
from tests.support.fakes.model_server import error
from tests.support.stored import partitions, tables_with

# Each of these holds an item's id after the item is deleted, on purpose.
KEPT = {
    "deleted_items": "keeps the run keys and costs of the next item with that id apart",
    "model_calls": "budgets keep counting",
    "publications": "nothing is posted twice",
    "deleted_recordings": "nor is a copy of the recording",
    "inbox_files": "its file is not taken again",
    "skills": "they are in use",
}
WITHOUT_ITEMS = {
    *("oldest_reader", "drains", "bookmarks", "log_retention", "log_files", "services"),
    *("budgets", "call_shares", "quota_gates", "recorder_rooms", "recorder_files"),
    *("call_totals", "prunings"),
}


def needing_you(home):
    with home.store.read() as tx:
        page = listing.page(tx, registry.kinds(), ItemFilter(needs_person=True), 9)
    return [status.item.id for status in page.statuses]


def test_every_table_is_cleared_or_knowingly_kept(example_kind, backline, model, home, tmp_path):
    """A new table fails this until a delete clears it, or it is listed above."""
    for each in (Song, Stream, Bug):
        each(backline, model, home).submit()
    row = DEPLOYMENT.new_row("deploy-1", state="canceled", title="v1", ref="v1", commit_id="a")
    cleared = set()

    def note(_tx, statement, *_):
        if isinstance(statement, sa.Delete):
            cleared.add(statement.table.name)

    with home.store.write() as tx:
        tx.execute(DEPLOYMENT.table.insert(), row | {"previous": {"name": "a", "commit": "b"}})
        sa.event.listen(tx.engine, "before_execute", note)
    with home.store.read() as tx:
        statuses = listing.page(tx, registry.kinds(), ItemFilter(), 9).statuses
    for status in statuses:
        deletion.delete(home, status.item)

    assert set(metadata.tables) - cleared == {*KEPT, *WITHOUT_ITEMS}


def test_a_deleted_item_is_gone_and_its_input_runs_again(subject, backline, model, home, later):
    item_id = subject.submit()
    first_key = backline.tick("dispatch").run_requests[-1].run_key
    before = run_until_idle(backline, item_id)
    backline.tick("item_status")
    name, spent = kind_of(item_id).partitions, backline.json("budget").items
    assert item_id in partitions(home, name)

    outcome = backline.json("delete", item_id, "--yes")

    assert outcome.item == {"id": item_id, "kind": before["kind"], "deleted": True}
    assert tables_with(home, item_id) <= {*KEPT}
    assert not [*home.results.glob(f"{item_id}*"), *home.work.glob(f"{item_id}*")]
    assert not [log for run_id in before["run_ids"] for log in home.logs.glob(f"*{run_id}*")]
    assert backline.json("budget").items == spent
    shown = backline("show", item_id)
    assert (shown.code, shown.err) == (2, f"backline: {item_id} was deleted.\n")
    later(minutes=1)
    for sensor in ("item_status", "rescue", "dispatch", "clip_subtitles"):
        assert item_id not in {each.partition_key for each in backline.tick(sensor).run_requests}
    with registry.open_instance(home) as instance:
        assert item_id not in instance.get_dynamic_partitions(name)
        assert not instance.get_runs(dg.RunsFilter(run_ids=before["run_ids"]))
        for asset in instance.all_asset_keys():
            assert item_id not in instance.get_materialized_partitions(asset)

    subject.answer_well()
    assert subject.submit() == item_id
    assert backline.show(item_id)["usage"]["calls"] == 0
    assert first_key not in {each.run_key for each in backline.tick("dispatch").run_requests}
    again = run_until_idle(backline, item_id)
    assert is_finished(again) and again["usage"]["calls"] == len(model.requests) > 0


@pytest.mark.parametrize("subject", ["song", "task"], indirect=True)
def test_a_running_item_is_deleted_only_after_a_cancel(subject, backline, model, home):
    item_id = subject.submit()
    model.hold(lambda request: True)
    worker = backline.start("retry", item_id)
    eventually(lambda: model.requests)

    refused = backline("delete", item_id, "--yes")
    assert refused.code == 2 and "Cancel it first" in refused.err

    backline("cancel", item_id)
    subject.answer_well()
    assert backline("delete", item_id, "--yes").code == 0
    ended = worker.finish()
    assert ended.code == 130 and "Traceback" not in ended.err, ended.err
    assert tables_with(home, item_id) <= {*KEPT}
    assert not [*home.results.glob(f"{item_id}*"), *home.work.glob(f"{item_id}*")]


@pytest.mark.parametrize("subject", ["song", "stream", "task"], indirect=True)
def test_a_dismissed_item_is_quiet_until_it_fails_again(subject, backline, model, home):
    item_id = subject.submit()
    assert backline("dismiss", item_id).code == 2
    model.script = lambda request: error(401)
    failed = run_until_idle(backline, item_id)
    assert needing_you(home) == [item_id]

    dismissed = backline.json("dismiss", item_id).item

    assert dismissed == failed | {"dismissed": True}
    assert needing_you(home) == backline.json("report").item["needs_a_person"] == []
    assert backline.json("retry", "--failed").items == []
    assert not backline.json("retry", item_id).item["dismissed"]
    assert needing_you(home) == [item_id]
