import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa
from pydantic import BaseModel

from pipelines.agent_org.agents.claude import ACCOUNT, ClaudeCode
from pipelines.agent_org.agents.protocol import AgentFailed, Assignment, NeedsPerson
from resources import clock
from resources.claude_code import process
from resources.errors import ErrorKind
from resources.limits import budgets, holds, ledger, quota
from resources.limits.budgets import Per
from resources.limits.holds import Held
from resources.limits.tables import model_calls
from resources.llm.errors import CallAborted, ModelError
from resources.store.tables import leases
from tests.support.fakes.claude_cli import (
    ClaudeCli,
    answer,
    crash,
    denied,
    end_with,
    fail,
    hang,
    limit,
)

DONE = {"summary": "done"}
checkpoints = sa.Table(
    "test_checkpoints", sa.MetaData(), sa.Column("name", sa.Text), sa.Column("body", sa.JSON)
)


class Report(BaseModel):
    summary: str


class Task:
    """A leased run with one conversation: both the lease and the journal."""

    def __init__(self, home, name, folder):
        self.home, self.item_id, self.run_id, self.folder = home, name, f"run-{name}", folder
        self.stop = False
        now = clock.now()
        lease = {"claimed_at": now, "expires_at": now + timedelta(days=30)}
        with home.store.write() as tx:
            checkpoints.create(tx, checkfirst=True)
            tx.execute(checkpoints.insert(), {"name": name})
            tx.execute(leases.insert(), {"run_id": self.run_id, "item_id": name, **lease})

    def fenced(self):
        return self.home.store.write()

    def stopping(self):
        return self.stop

    must_abort = stopping

    def load(self):
        with self.home.store.read() as tx:
            return tx.scalar(sa.select(checkpoints.c.body).filter_by(name=self.item_id))

    def save(self, tx, checkpoint, *, answered):
        tx.execute(checkpoints.update().filter_by(name=self.item_id), {"body": checkpoint})

    def set(self, **settings):
        self.home = replace(self.home, settings=self.home.settings.model_copy(update=settings))

    def work(self, *later_requests, model=None, confined=True):
        requests = ("Fix the bug.", *later_requests)
        assignment = Assignment("coder", "You are the Coder.", requests, Report, self.folder)
        return ClaudeCode(self, model, confined=confined).work(assignment, self)

    def fails(self, kind, **options):
        with pytest.raises(kind) as raised:
            self.work(**options)
        return raised.value

    def read(self, query, *arguments):
        with self.home.store.read() as tx:
            return query(tx, *arguments)

    @property
    def spent(self):
        spend = self.read(ledger.spend, ledger.calls.item_id == self.item_id)
        return spend.total_tokens, spend.usd

    @property
    def gate(self):
        return self.read(quota.closed_gate, ACCOUNT)

    def wait_until_it_has_used_tokens(self):
        mine = model_calls.select().filter_by(item_id=self.item_id, outcome=None)
        used = mine.where(ledger.calls.completion_tokens > 0)
        while not self.read(lambda tx: tx.execute(used).first()):
            time.sleep(0.01)


@pytest.fixture
def cli(tmp_path):
    return ClaudeCli(tmp_path / "cli")


@pytest.fixture
def new_task(home, cli, tmp_path):
    def make(name):
        (tmp_path / name).mkdir()
        task = Task(home, name, tmp_path / name)
        task.set(claude_command=cli.command)
        return task

    return make


@pytest.fixture
def task(new_task):
    return new_task("first")


@pytest.fixture
def background():
    """Starts a task's work in a thread, and stops it when the test ends."""
    started = []

    def start(task):
        started.append(task)
        return pool.submit(task.work)

    with ThreadPoolExecutor() as pool:
        yield start
        for task in started:
            task.stop = True


def test_the_work_is_done_in_the_folder_and_paid_for_once(task, cli):
    cli.script("Report", answer(DONE, files={"src/a.py": "x = 1"}, usd=0.25))

    assert task.work() == task.work() == Report(summary="done")

    [call] = cli.calls
    assert call.prompt == "You are the Coder.\n\nFix the bug."
    assert (task.folder / "src/a.py").read_text() == "x = 1"
    assert task.spent == (120, 0.25)


def test_it_starts_confined_in_auto_mode_without_the_repositorys_settings(task, cli):
    cli.script("Report", answer(DONE))
    task.work()

    [call] = cli.calls
    sandbox = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    assert call.flag("settings") == {"sandbox": sandbox}
    assert (call.flag("permission-mode"), call.flag("setting-sources")) == ("auto", "user")
    assert call.flag("strict-mcp-config")
    assert call.flag("max-turns") == task.home.settings.agent_steps
    assert [call.flag(name) for name in ("model", "tools", "max-budget-usd")] == [None] * 3


def test_without_a_folder_there_are_no_tools_and_unconfined_there_is_no_sandbox(task, cli):
    cli.script("Report", answer(DONE))
    task.folder = None
    task.work(confined=False, model="-odd")

    [call] = cli.calls
    assert [call.flag(name) for name in ("tools", "settings", "model")] == ["", None, "-odd"]
    assert list(Path(call.cwd).iterdir()) == []


def test_it_gets_its_own_login_and_no_other_secret(task, cli, monkeypatch):
    withheld = (
        "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDECODE CLAUDE_CODE_RETRY_WATCHDOG GH_TOKEN"
    )
    for name in withheld.split():
        monkeypatch.setenv(name, "planted")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-login")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "made-up-folder")
    cli.script("Report", answer(DONE))
    task.work()

    env = cli.calls[0].env
    assert "planted" not in env.values()
    assert env["CLAUDE_CODE_OAUTH_TOKEN"] == "made-up-login"
    assert env["CLAUDE_CONFIG_DIR"] == "made-up-folder"
    assert env["CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"] == "1"


@pytest.mark.parametrize("version", ["2.1.239", "2.1.358"])
def test_a_later_request_resumes_the_session_and_no_cost_is_counted_twice(task, tmp_path, version):
    cli = ClaudeCli(tmp_path / "cli", version)
    cli.script("Report", answer(DONE, usd=0.25), answer({"summary": "again"}, usd=0.5))
    task.work()

    assert task.work("Tests fail.").summary == "again"

    assert task.work().summary == "done"
    first, second = cli.calls
    assert (second.flag("resume"), second.prompt) == (first.flag("session-id"), "Tests fail.")
    assert task.spent == (240, 0.75)


def test_a_forgotten_session_starts_again_with_the_whole_conversation(task, cli):
    cli.always("Report", answer(DONE, usd=0.25))
    task.work()
    cli.forget_sessions()

    task.work("Tests fail.")

    first, _, fresh = cli.calls
    assert fresh.flag("session-id") not in (None, first.session)
    parts = ("You are the Coder.", "Fix the bug.", json.dumps(DONE), "Tests fail.")
    assert sorted(parts, key=fresh.prompt.index) == list(parts)
    assert task.spent == (240, 0.5)


def test_a_crash_is_retried_in_the_same_session_which_then_names_its_cost(task, cli):
    cli.script("Report", crash(usd=0.5), answer(DONE, usd=0.25))

    error = task.fails(ModelError)
    assert (error.kind, error.reason) == (ErrorKind.TRANSIENT, "claude_crashed")
    assert task.spent == (120, None)

    task.work()
    assert cli.calls[1].flag("resume") == cli.calls[0].session
    assert "interrupted" in cli.calls[1].prompt
    assert task.spent == (240, 0.75)


def test_a_worker_that_dies_has_saved_the_session_and_the_tokens_so_far(task, cli, monkeypatch):
    cli.script("Report", hang(usd=0.5), answer(DONE, usd=0.25))

    def die():
        if (task.load() or {}).get("charged", {}).get("prompt"):
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(task, "stopping", die)
        task.fails(SystemExit)
    with task.fenced() as tx:
        ledger.abandon(tx, task.item_id)

    assert not psutil.pid_exists(cli.calls[0].pid)
    assert task.spent == (120, None)
    task.work()
    assert cli.calls[1].flag("resume") == cli.calls[0].session
    assert task.spent == (240, 0.75)


def test_an_answer_and_its_cost_are_saved_together_or_not_at_all(task, cli, monkeypatch):
    cli.script("Report", answer(DONE))
    save = task.save

    def failing(tx, checkpoint, **options):
        save(tx, checkpoint, **options)
        if checkpoint["answers"]:
            raise OSError("the disk is full")

    monkeypatch.setattr(task, "save", failing)
    task.fails(OSError)

    assert task.load()["answers"] == {}
    assert task.read(lambda tx: tx.scalars(sa.select(ledger.calls.outcome)).all()) == [None]


@pytest.mark.parametrize("kind", ["session", "weekly"])
def test_a_limit_parks_every_task_until_the_reset(task, new_task, cli, later, kind):
    other = new_task("other")
    cli.script("Report", limit(kind, 7200, usd=0.5, tokens=(9, 1)), answer(DONE, usd=0.25))
    earliest = clock.now() + timedelta(seconds=7199)

    hold = task.fails(Held).hold

    assert (hold.reason, task.gate.limit_type) == ("waiting_for_quota", kind)
    assert earliest <= hold.until < earliest + timedelta(hours=1)
    assert other.fails(Held).hold.until == hold.until
    assert (len(cli.calls), task.spent) == (1, (10, 0.5))

    later(hours=3)
    task.work()
    assert cli.calls[1].flag("resume") == cli.calls[0].session
    assert (task.gate, other.read(holds.hold_of, "other")) == (None, None)
    assert task.spent == (130, 0.75)


def test_a_limit_without_a_time_backs_off_longer_each_time(task, cli, later):
    cli.always("Report", fail("You've hit your limit", 429))
    task.fails(Held)
    later(minutes=6)
    task.fails(Held)

    assert (task.gate.limit_type, task.gate.probes) == ("session", 1)


def test_a_long_probe_opens_the_gate_with_its_first_reply(task, cli, later, background):
    cli.script("Report", limit("session"), hang())
    task.fails(Held)
    later(hours=2)

    background(task)
    task.wait_until_it_has_used_tokens()

    assert task.gate is None


def test_an_opus_limit_moves_to_the_fallback_model_at_once(task, cli):
    cli.script("Report", limit("opus"), answer(DONE))

    task.work(model="opus")

    assert [call.flag("model") for call in cli.calls] == ["opus", "sonnet"]
    assert cli.calls[1].flag("resume") == cli.calls[0].session
    assert task.gate is None


def test_with_the_fallback_limited_too_it_waits_for_the_first_to_come_back(task, cli):
    cli.script("Report", limit("opus", 7200), limit("sonnet", 5 * 86400))

    hold = task.fails(Held).hold

    assert len(cli.calls) == 2
    assert timedelta(hours=1) < hold.until - clock.now() < timedelta(hours=3)


def test_no_credit_parks_the_task_for_a_person(task, cli):
    cli.script("Report", fail("Credit balance is too low", 400, "billing_error"))

    hold = task.fails(Held).hold

    assert (hold.reason, hold.until, task.gate) == ("platform_quota_exhausted", None, None)


@pytest.mark.parametrize(
    ("outcome", "kind", "reason"),
    [
        (fail("Not logged in · Please run /login"), NeedsPerson, "not_logged_in"),
        (fail("API Error: Repeated 529 Overloaded errors", 529), ModelError, "provider_error"),
        (end_with("error_max_turns"), AgentFailed, "too_many_steps"),
    ],
)
def test_a_failure_is_raised_by_its_kind_and_paid_for(task, cli, outcome, kind, reason):
    cli.script("Report", outcome | {"usd": 0.5, "tokens": (7, 3)})

    assert task.fails(kind).reason == reason
    assert (task.spent, task.gate) == ((10, 0.5), None)


def test_a_model_without_auto_mode_is_stopped(task, cli):
    cli.script("Report", hang())

    assert task.fails(NeedsPerson, model="haiku").reason == "auto_mode_unavailable"


def test_a_missing_cli_costs_nothing(task, cli):
    Path(cli.command).unlink()

    assert "BACKLINE_CLAUDE_COMMAND" in str(task.fails(NeedsPerson))
    assert task.read(lambda tx: tx.execute(model_calls.select()).all()) == []


@pytest.mark.parametrize("actions", ["addd", "dda" * 10])
def test_the_classifiers_thresholds_block_and_a_resume_resets_the_count(task, cli, actions):
    cli.script("Report", denied(actions, usd=0.5), answer(DONE, denials="ddadd"))

    blocked = task.fails(NeedsPerson)

    assert blocked.reason == "classifier_blocked"
    assert "Bash: git push remote1" in str(blocked)
    assert task.spent == (120, 0.5)
    assert task.work().summary == "done"


@pytest.mark.parametrize(
    "bad", [answer(None), answer({"summary": 3}), end_with("error_max_structured_output_retries")]
)
def test_an_unusable_answer_gets_one_repair(task, new_task, cli, bad):
    cli.script("Report", bad, answer(DONE), bad, limit("opus"), bad)

    assert task.work().summary == "done"
    assert "cannot be used" in cli.calls[1].prompt

    assert new_task("other").fails(AgentFailed).reason == "invalid_reply"
    assert len(cli.calls) == 5


def test_it_is_given_the_money_that_is_left_and_needs_no_price(task, cli):
    budgets.change(task.home, Per.ITEM, usd=1)
    cli.script("Report", answer(DONE, usd=0.25), answer(DONE, usd=0.875), answer(DONE))
    task.work()

    with pytest.raises(Held) as held:
        task.work("More.")

    assert held.value.hold.reason == "budget_exceeded"
    assert task.spent == (240, 1.125)
    budgets.change(task.home, Per.ITEM, usd=2)
    task.work("More.")
    assert [call.flag("max-budget-usd") for call in cli.calls] == [1, 0.75, 0.875]


def test_a_large_budget_is_handed_out_in_shares(task, cli):
    budgets.change(task.home, Per.DAY, usd=15)
    cli.script("Report", answer(DONE, usd=11), answer(DONE))

    task.work()

    assert [call.flag("max-budget-usd") for call in cli.calls] == [10, 4]


def test_stops_at_a_cap_that_was_not_reached_are_bounded(task, cli):
    budgets.change(task.home, Per.DAY, usd=5)
    cli.script("Report", answer(DONE, usd=3))
    cli.always("Report", end_with("error_max_budget_usd", usd=0))
    task.work()

    with pytest.raises(NeedsPerson):
        task.work("More.")

    assert [call.flag("max-budget-usd") for call in cli.calls] == [5, 2, 5]


def test_parallel_sessions_never_hold_the_same_money(task, new_task, cli, background):
    budgets.change(task.home, Per.DAY, usd=12)
    cli.script("Report", hang(usd=9), hang(), answer(DONE))
    second, third = new_task("second"), new_task("third")
    for running in (task, second):
        background(running)
        running.wait_until_it_has_used_tokens()

    waiting = background(third)
    task.stop = True

    assert waiting.result().summary == "done"
    assert [call.flag("max-budget-usd") for call in cli.calls] == [10, 2, 1]


def test_a_token_budget_interrupts_the_session(task, cli):
    budgets.change(task.home, Per.ITEM, tokens=1000)
    cli.script("Report", hang(tokens=(900, 200)))

    assert task.fails(Held).hold.reason == "budget_exceeded"
    assert (len(cli.calls), task.spent) == (1, (1100, 0.01))


@pytest.mark.parametrize(("deaf", "usd"), [(False, 0.01), (True, None)])
def test_stopping_ends_the_process(task, cli, background, monkeypatch, deaf, usd):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.1 if deaf else 60)
    cli.script("Report", hang(deaf=deaf))
    working = background(task)
    task.wait_until_it_has_used_tokens()

    task.stop = True

    assert isinstance(working.exception(), CallAborted)
    assert not psutil.pid_exists(cli.calls[0].pid)
    assert task.spent == (120, usd)


def test_a_session_that_hangs_is_ended_at_the_time_limit(task, cli):
    task.set(claude_seconds=0.3)
    cli.script("Report", hang())

    assert task.fails(AgentFailed).reason == "timed_out"
