"""What holds for every kind, the example included."""

import re
from collections import Counter
from pathlib import Path

import dagster as dg
from dagster._utils.tags import TagConcurrencyLimitsCounter

from backline import definitions, registry
from resources.runtime.tags import BACKFILL_TAG
from tests.contract.subjects import SUBJECTS, question_of
from tests.support.console_server import serving
from tests.support.driver import eventually, launch_in_dagster, verses
from tests.support.fakes.model_server import completion, error
from tests.support.supervised_site import Site

ROOT = Path(__file__).resolve().parents[2]
QUOTA = error(429, headers={"retry-after": "3600"})


def kind_of(item_id):
    return next(kind for kind in registry.kinds() if item_id.startswith(f"{kind.name}-"))


def is_finished(item):
    return kind_of(item["id"]).exit_codes.get(item["state"]) == 0


def run_until_idle(backline, item_id, sensor="dispatch"):
    while backline.run_what_is_due(sensor, only=item_id):
        sensor = "dispatch"
    return backline.show(item_id)


def assert_is_shown(backline, home, item_id):
    item = backline.show(item_id)
    assert item_id in {each["id"] for each in backline.json("list").items}
    assert item["state"] in backline("show", item_id).out
    with serving(home) as console:
        page = console.get(f"/items/{item_id}")
        assert page.status_code == 200 and item["state"] in page.text
        assert item_id in console.get("/").text


def test_every_kind_is_under_contract(example_kind):
    assert {kind.name for kind in registry.kinds()} == {*SUBJECTS, "deploy"}


def test_an_item_is_submitted_shown_finished_and_never_paid_for_again(
    subject, backline, model, home, monkeypatch
):
    item_id = subject.submit()
    assert subject.submit() == item_id
    assert_is_shown(backline, home, item_id)

    item = run_until_idle(backline, item_id)

    assert is_finished(item) and item["usage"]["calls"] == len(model.requests) > 0
    assert_is_shown(backline, home, item_id)
    subject.answer_well()
    assert backline(*subject.command).code == backline("retry", item_id).code == 0
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert launch_in_dagster(home, item_id, {})
    assert (backline.show(item_id)["history"], model.requests) == (item["history"], [])


def test_a_cancel_stands_under_a_backfill_until_a_person_retries(subject, backline, model, home):
    item_id = subject.submit()
    canceled = backline.json("cancel", item_id).item
    assert canceled["reason"] == "canceled"
    assert "running" not in {move["to"] for move in canceled["history"]}

    launch_in_dagster(home, item_id, {BACKFILL_TAG: "abcdefgh"})

    assert (backline.show(item_id)["history"], model.requests) == (canceled["history"], [])
    assert backline("retry", item_id).code == 0


def test_a_failure_says_what_to_do_and_a_retry_finishes(subject, backline, model):
    item_id = subject.submit()
    model.script = lambda request: error(401)

    item = run_until_idle(backline, item_id)

    assert (item["reason"], item["needs_person"]) == ("key_refused", True)
    assert re.search(f"`backline (retry|resume) {item_id}`", item["message"])
    subject.answer_well()
    eventually(lambda: backline("retry", item_id).code == 0, every=1)


def test_a_killed_worker_is_replaced(subject, backline, model):
    item_id = subject.submit()
    model.hold(lambda request: True)
    worker = backline.start("retry", item_id)
    eventually(lambda: model.requests)
    worker.kill()
    worker.wait()
    assert backline.show(item_id)["reason"] == "worker_lost"
    subject.answer_well()

    backline.tick("rescue")

    assert is_finished(run_until_idle(backline, item_id))


def test_runs_that_never_start_are_launched_again_without_limit(subject, backline, home, later):
    item_id, keys = subject.submit(), set()
    before = backline.show(item_id)

    for _ in range(home.settings.max_crashes + 1):
        (request,) = backline.tick("dispatch").run_requests
        with registry.open_instance(home) as instance:
            job = definitions.defs.resolve_job_def(request.job_name)
            run = instance.create_run_for_job(job, tags=request.tags)
            instance.report_run_failed(run, "The code server cannot be reached.")
        keys.add(request.run_key)
        backline.tick("rescue")
        waiting = backline.show(item_id)
        assert (waiting["state"], waiting["reason"]) == (before["state"], "launch_failed")
        assert "code server cannot be reached" in waiting["message"]
        assert waiting["available_at"] and not waiting["needs_person"]
        later(minutes=6)

    assert len(keys) == home.settings.max_crashes + 1
    assert is_finished(run_until_idle(backline, item_id))


def test_a_long_wait_parks_the_item_and_frees_its_run(subject, backline, model, later):
    item_id = subject.submit()
    model.script = lambda request: error(503, headers={"retry-after": "200"})

    item = run_until_idle(backline, item_id)

    assert (item["reason"], item["needs_person"]) == ("provider_error", False)
    assert item["available_at"] and all(run.is_success for run in backline.runs())
    subject.answer_well()
    later(minutes=4)
    assert is_finished(run_until_idle(backline, item_id))


def test_a_quota_parks_the_item_and_its_repair_comes_next(subject, backline, model, later):
    item_id, asked = subject.submit(), Counter()

    def unusable_then_quota(request):
        asked[question_of(request)] += 1
        return QUOTA if request.is_repair else completion("no JSON")

    model.script = unusable_then_quota
    item = run_until_idle(backline, item_id)
    assert (item["reason"], item["needs_person"]) == ("waiting_for_quota", False)
    subject.answer_well()
    later(hours=2)

    assert is_finished(run_until_idle(backline, item_id, "quota_wait"))
    again = [request for request in model.requests if question_of(request) in asked]
    assert again and all(request.is_repair for request in again)


def test_a_budget_pauses_the_item_until_it_is_raised(subject, backline, model):
    item_id = subject.submit()
    backline("budget", "--per", "item", "--tokens", 1)

    item = run_until_idle(backline, item_id)

    assert (item["reason"], item["needs_person"], model.requests) == ("budget_exceeded", True, [])
    assert item["message"].count(f"`backline resume {item_id}`") == 1
    backline("budget", "--per", "item", "--clear")
    if item["state"] not in kind_of(item_id).active:
        backline("resume", item_id, "--detach")
    assert is_finished(run_until_idle(backline, item_id))


def test_its_runs_are_limited_to_its_slots(subject, backline, home):
    slots = kind_of(subject.submit()).runs.slots_in(home)
    (request,) = backline.tick("dispatch").run_requests
    job = definitions.defs.resolve_job_def(request.job_name)
    run = dg.DagsterRun(job.name, tags={**job.run_tags, **request.tags})
    with registry.open_instance(home) as instance:
        limits = instance.run_coordinator.get_run_queue_config().tag_concurrency_limits

    assert not TagConcurrencyLimitsCounter(limits, [run] * (slots - 1)).is_blocked(run)
    assert TagConcurrencyLimitsCounter(limits, [run] * slots).is_blocked(run)


def test_the_backlog_of_other_kinds_does_not_delay_it(subject, backline):
    for line in verses(25, of="the backlog"):
        other = (
            ("haiku", line) if subject.command[0] == "song" else ("song", backline.write([line]))
        )
        backline(*other, "--detach")

    item_id = subject.submit()

    assert item_id in {each.partition_key for each in backline.tick("dispatch").run_requests}


def test_a_deployment_is_submitted_shown_and_canceled_for_good(backline, home, tmp_path):
    """No Dagster run works on it, so the rest of the contract does not apply."""
    site = Site(backline, tmp_path)
    site.supervise()
    site.flag("v2-pauses-install")
    site.begin("v2", "candidate_starting")
    item_id = backline.only_item()["id"]

    assert_is_shown(backline, home, item_id)
    assert backline.tick("dispatch").run_requests == []
    assert backline.json("cancel", item_id).item["state"] == "canceled"
    assert backline("retry", item_id).code == 130


def test_the_example_is_short_and_the_guide_quotes_it_exactly():
    sources = [path.read_text() for path in (ROOT / "tests" / "example_kind").glob("*.py")]
    guide = (ROOT / "docs" / "internals" / "adding-a-pipeline.md").read_text()

    assert sum(source.count("\n") for source in sources) <= 250
    quotes = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert quotes and all(any(quote in source for source in sources) for quote in quotes)


def test_the_example_has_a_form(example_kind, model, home, backline):
    with serving(home) as console:
        assert 'action="/haikus"' in console.get("/").text
        page = console.post("/haikus", data={"topic": "<b>snow</b>"})

    assert "&lt;b&gt;snow" in page.text and backline.only_item()["kind"] == "haiku"
