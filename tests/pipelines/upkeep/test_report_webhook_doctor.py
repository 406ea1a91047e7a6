"""The report, the webhook and the doctor."""

import base64
import re
import sys
import uuid
from xml.etree import ElementTree

import dagster as dg
import pytest

from backline.definitions import defs
from backline.registry import open_instance
from resources.runtime.launcher import run_here
from tests.support.driver import verses
from tests.support.fakes.model_server import KEY, error
from tests.support.fakes.webhook import Webhook
from tests.support.postgres import free_port


@pytest.fixture
def webhook(monkeypatch):
    with Webhook() as server:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", server.url)
        yield server


@pytest.fixture
def two_days_of_work(backline, model, later, monkeypatch):
    monkeypatch.setenv("BACKLINE_PRICES", '{"test-model": [10, 20]}')
    backline("song", backline.write(verses(3), "good.lrc"))
    later(days=1)
    model.script = lambda request: error(400) if request.line == "A fault" else None
    path = backline.write(["All is well", "A fault"], "bad.lrc")
    return backline.json("song", path, "--model", "<other>").item


def daily_report(home):
    with open_instance(home) as instance:
        run_here(instance, defs.resolve_job_def("write_report"), str(uuid.uuid4()), None, {})
        made = instance.get_latest_materialization_event(dg.AssetKey("daily_report"))
    return made.asset_materialization.metadata


def test_the_report_counts_states_needs_steps_and_cost(backline, two_days_of_work):
    report = backline.json("report").item

    assert {row["state"]: row["items"] for row in report["items_by_state"]} == {
        "partial": 1,
        "succeeded": 1,
    }
    assert [row["id"] for row in report["needs_a_person"]] == [two_days_of_work["id"]]
    steps = {row["step"]: row["runs"] for row in report["time_per_step"]}
    assert (len(steps), steps["line_analysis_generate"]) == (5, 4)
    first, second = report["cost_by_day_and_model"]
    assert (first["calls"], first["prompt_tokens"], first["usd"]) == (4, 400, 0.008)
    assert (second["model"], second["completion_tokens"], second["usd"]) == ("<other>", 100, None)
    assert first["day"] < second["day"]
    assert "lines_failed" in backline("report").out


def test_the_daily_asset_has_the_tables_and_a_chart(home, two_days_of_work):
    metadata = daily_report(home)

    picture = base64.b64decode(re.search(r"base64,(.*)\)", metadata["tokens by day"].value)[1])
    assert {"test-model", "<other>", "600"} <= set(ElementTree.fromstring(picture).itertext())
    assert len(metadata["cost by day and model"].records) == 2


def test_an_empty_home_has_an_empty_report(backline, home):
    assert set(map(len, backline.json("report").item.values())) == {0}
    assert backline("report").out.count("Nothing.") == 4
    assert daily_report(home)["waiting for a person"].value == 0


def test_the_webhook_is_notified_once_when_an_item_ends_or_needs_a_person(
    backline, model, webhook, later
):
    backline("song", backline.write(verses(1), "<!channel> @everyone.lrc"))
    backline("budget", "--tokens", 0)
    paused = backline.json("song", backline.write(verses(2, of="dawn")), "--detach").item
    backline.run_what_is_due("dispatch")

    for _ in range(3):
        backline.tick("notify")
        later(minutes=1)

    done, needed = webhook.received
    assert (done["state"], done["needs_person"]) == ("succeeded", False)
    assert "<!channel>" not in done["text"]
    assert (needed["id"], needed["reason"], needed["needs_person"]) == (
        paused["id"],
        "budget_exceeded",
        True,
    )


def test_a_webhook_that_is_down_fails_nothing_and_is_notified_later(backline, webhook, later):
    webhook.status = 503

    assert backline("song", backline.write(verses(1))).code == 0

    report = backline("report").out
    assert ("HTTP 503" in report, "secret-token" in report) == (True, False)
    webhook.status = 204
    later(minutes=1)
    backline.tick("notify")
    assert [body["state"] for body in webhook.received] == ["succeeded"]
    assert "HTTP 503" not in backline("report").out


def test_a_new_webhook_is_notified_of_a_refused_file_but_not_of_the_past(
    backline, home, later, request
):
    backline("song", backline.write(verses(1)))
    webhook = request.getfixturevalue("webhook")
    backline.tick("inbox")
    (home.inbox / "songs" / "empty.lrc").touch()

    for _ in range(3):
        backline.tick("inbox")
        backline.tick("notify")
        later(seconds=10)

    assert [(body["title"], body["reason"]) for body in webhook.received] == [
        ("empty.lrc", "file_refused")
    ]


def checks(backline):
    done = backline.json("doctor")
    assert KEY not in done.out
    return done.code, {check["name"]: check for check in done.items}


def test_the_doctor_passes_a_healthy_home_without_a_paid_call(backline, model):
    code, found = checks(backline)

    assert code == 0
    assert list(found) == [
        "home",
        "database",
        "disk",
        "model",
        "ffmpeg",
        "git",
        "sandbox",
        "packages",
    ]
    assert {found[name]["status"] for name in ("home", "database", "model", "git", "packages")} == {
        "ok"
    }
    assert model.requests == []


def test_the_doctor_only_warns_about_what_songs_do_not_need(backline, monkeypatch):
    monkeypatch.setenv("PATH", "")

    code, found = checks(backline)

    assert code == 0
    assert "imageio_ffmpeg" in found["ffmpeg"]["found"]
    for name in ("model", "git", "sandbox"):
        assert (found[name]["status"], bool(found[name]["fix"])) == ("warning", True)
    assert "apt install bubblewrap" in found["sandbox"]["found"]
    assert "Coding tasks need it" in found["sandbox"]["fix"]


@pytest.mark.parametrize(
    ("variable", "value", "check"),
    [
        ("OPENAI_API_KEY", "sk-wrong", "model"),
        ("OPENAI_BASE_URL", "http://127.0.0.1:{port}/v1", "model"),
        ("BACKLINE_HOME", "/dev/null/home", "home"),
        ("BACKLINE_DATABASE_URL", f"postgresql://me:{KEY}@127.0.0.1:{{port}}/db", "database"),
        ("BACKLINE_LOG_DAYS", "soon", "settings"),
    ],
)
def test_the_doctor_names_what_is_wrong_and_how_to_fix_it(
    backline, model, monkeypatch, variable, value, check
):
    monkeypatch.setenv(variable, value.format(port=free_port()))

    code, found = checks(backline)

    assert (code, [name for name in found if found[name]["status"] == "failed"]) == (1, [check])
    assert variable in found[check]["found"] + found[check]["fix"]


@pytest.mark.parametrize("way", ["on the path", "active environment", "installed", "unrelated"])
def test_the_doctor_warns_of_a_projects_package_with_one_of_our_names(
    backline, tmp_path, monkeypatch, way
):
    project = tmp_path / "project"
    (project / "resources").mkdir(parents=True)
    (project / "resources" / "__init__.py").touch()
    monkeypatch.chdir(project)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix if way == "active environment" else "")
    if way == "on the path":
        monkeypatch.syspath_prepend(project)
    if way == "installed":
        (record := tmp_path / "site" / "mine-1.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (record / "top_level.txt").write_text("resources\n")
        monkeypatch.syspath_prepend(record.parent)

    code, found = checks(backline)

    check = found["packages"]
    assert (code, check["status"]) == (0, "ok" if way == "unrelated" else "warning")
    assert way == "unrelated" or ("resources" in check["found"] and "pipx" in check["fix"])


def test_a_damaged_database_is_named_and_left_as_it_is(backline, tmp_path):
    database = tmp_path / "home" / "backline.db"
    database.parent.mkdir()
    database.write_bytes(b"not a database" * 100)

    assert checks(backline)[1]["database"]["status"] == "failed"
    assert "backline.db" in backline("list").err
    assert database.read_bytes() == b"not a database" * 100
