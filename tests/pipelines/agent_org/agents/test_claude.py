"""The Claude Code agent, with the real CLI against a scripted API."""

import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import psutil
import pytest
import sqlalchemy as sa
from pydantic import BaseModel

from pipelines.agent_org.agents.claude import ACCOUNT, ClaudeCode
from pipelines.agent_org.agents.protocol import AgentFailed, Assignment, NeedsPerson
from resources import clock
from resources.claude_code import process
from resources.errors import ErrorKind, WorkError
from resources.limits import budgets, holds, ledger, quota
from resources.limits.budgets import Per
from resources.limits.holds import Held
from resources.limits.tables import model_calls
from resources.llm.errors import CallAborted, ModelError
from resources.sandbox import PrivateInputs, Project, Sandbox
from resources.store.tables import leases
from tests.support.claude_code import PLAN_TOKEN, URL
from tests.support.driver import eventually
from tests.support.fakes.claude_stub import claude_stub
from tests.support.fakes.messages_api import answer, bash, error, hang, plan_limit, text, tool
from tests.support.repositories import git, make_repository

DONE = answer({"summary": "done"})
READ = tool("Read", file_path="$CWD/a.py")
# One reply of the API, at the prices of the default model.
TOKENS, USD = 1200, 0.008
checkpoints = sa.Table(
    "test_checkpoints", sa.MetaData(), sa.Column("name", sa.Text), sa.Column("body", sa.JSON)
)


class Report(BaseModel):
    summary: str


class Task:
    """A leased run with one conversation: both the lease and the journal."""

    def __init__(self, home, name, repo, folder):
        self.home, self.item_id, self.run_id, self.folder = home, name, f"run-{name}", folder
        self.repo, self.inputs, self.stop = repo, PrivateInputs(), False
        self.logged = []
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
        assignment = Assignment(
            "coder",
            "You are the Coder.",
            requests,
            Report,
            self.folder,
            lambda verb, text: self.logged.append((verb, text.strip())),
        )
        project = Project.here(self.repo, self.repo / ".git")
        sandbox = Sandbox(project, confined=confined, inputs=self.inputs)
        agent = ClaudeCode(self, model, sandbox, project.root, confined=confined)
        return agent.work(assignment, self)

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
        return spend.total_tokens, spend.usd and round(spend.usd, 6)

    @property
    def gate(self):
        return self.read(quota.closed_gate, ACCOUNT)

    def wait_until_it_has_used_tokens(self):
        mine = model_calls.select().filter_by(item_id=self.item_id, outcome=None)
        used = mine.where(ledger.calls.completion_tokens > 0)
        while not self.read(lambda tx: tx.execute(used).first()):
            time.sleep(0.01)


@pytest.fixture
def new_task(home, claude, tmp_path):
    files = {"a.py": "x = 1\n", ".gitignore": ".env\nnode_modules\n"}
    repo = make_repository(tmp_path / "项目 (repo)", files)

    def make(name):
        git(repo, "worktree", "add", "--detach", str(tmp_path / name))
        task = Task(home, name, repo, tmp_path / name)
        task.set(claude_command=str(claude.command))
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


def is_alive(child):
    with suppress(psutil.NoSuchProcess):
        return child.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_requests(claude, count):
    while len(claude.api.requests) < count:
        time.sleep(0.01)


def test_the_work_is_done_in_the_folder_and_paid_for_once(task, claude):
    claude.api.script("Report", tool("Write", file_path="$CWD/src/b.py", content="y = 2"), DONE)
    (task.folder / ".claude").mkdir()
    hooks = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": ">ran"}]}]}}'
    (task.folder / ".claude/settings.json").write_text(hooks)

    assert task.work() == task.work() == Report(summary="done")

    assert (task.folder / "src/b.py").read_text() == "y = 2"
    assert (len(claude.starts), task.spent) == (1, (2 * TOKENS, 2 * USD))
    assert not (task.folder / "ran").exists()
    request = claude.api.requests[0]
    assert "You are the Coder." in request.text and "Fix the bug." in request.text
    assert not {"WebFetch", "WebSearch", "Monitor"} & {t["name"] for t in request.body["tools"]}


def test_what_it_reads_runs_and_answers_is_logged(task, claude):
    claude.api.script("Report", READ, bash("expr 6 + 1"), DONE)
    task.work()
    ran = [("runs", "expr 6 + 1"), ("sees", "7")]
    assert task.logged == [("reads", "a.py"), *ran, ("answers", "summary: done")]


def test_without_a_folder_there_are_no_tools(task, claude):
    claude.api.script("Report", DONE)
    task.folder = None
    task.work()

    tools = {each["name"] for each in claude.api.requests[0].body["tools"]}
    assert tools - {"DeferredToolPlaceholder"} == {"StructuredOutput"}


@pytest.mark.parametrize("confined", [True, False])
def test_commands_get_the_dependencies_and_masked_inputs_but_no_login(
    task, claude, monkeypatch, confined
):
    claude.login.unlink()
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", PLAN_TOKEN)
    (task.repo / "node_modules").mkdir()
    (task.repo / "node_modules/lib.js").write_text("a dependency")
    (dotenv := task.repo / ".env").write_text("DB_PASSWORD=from-the-file\n")
    task.inputs = PrivateInputs(
        {dotenv.relative_to(task.repo): dotenv}, {"API_KEY": "from-a-shell"}
    )
    claude.api.script(
        "Report",
        bash("cd $CWD && cat node_modules/lib.js .env; env; ls -A; exit 3"),
        bash("cat <<EOF >log.txt\nit's $API_KEY\nEOF"),
        tool("Read", file_path="$CWD/log.txt"),
        tool("Read", file_path=str(dotenv)),
        tool("Write", file_path=str(task.repo / "b.py"), content="In the wrong folder."),
        answer({"summary": "It is from-a-shell."}),
    )

    assert task.work(confined=confined).summary == "It is [masked API_KEY]."

    last = claude.api.requests[-1]
    listed, _, log, *refused = last.tool_results
    for shown in ("code 3", "a dependency", "=[masked DB_PASSWORD]", "API_KEY=[masked API_KEY]"):
        assert shown in listed
    assert "it's [masked API_KEY]" in log
    assert all("denied" in each for each in refused) and not (task.repo / "b.py").exists()
    for hidden in ("from-the-file", "from-a-shell", PLAN_TOKEN, ".bashrc"):
        assert hidden not in last.text
    assert last.headers["authorization"] == f"Bearer {PLAN_TOKEN}"
    assert {path.name for path in claude.home.iterdir()} <= {".cache", ".claude", ".claude.json"}
    assert git(task.folder, "status", "--short", "--ignored") == "?? log.txt"


def test_commands_are_confined_and_timed_while_the_users_own_hooks_still_run(task, claude):
    hook = {"type": "command", "command": "cat >>~/seen"}
    claude.configure(env={"ANTHROPIC_BASE_URL": URL}, hooks={"PreToolUse": [{"hooks": [hook]}]})
    task.set(test_seconds=1)
    claude.api.script("Report", bash(f"ls {claude.command}; tail -f a.py"), DONE)
    task.work()

    [result] = claude.api.requests[-1].tool_results
    assert "No such file" in result and "ended after 1 seconds" in result
    assert "tail -f" in (claude.home / "seen").read_text()


def test_a_worktree_inside_the_checkout_is_found_by_its_own_path(task, claude):
    task.folder = task.repo / "home/work"
    git(task.repo, "worktree", "add", "--detach", str(task.folder))
    claude.api.script("Report", bash("cat '$CWD/a.py'"), READ, DONE)
    task.work()

    assert ["x = 1" in each for each in claude.api.requests[-1].tool_results] == [True, True]


def test_a_sandbox_that_fails_ends_the_start(task, claude):
    (task.repo / "node_modules").mkdir()
    (task.folder / "node_modules").symlink_to("elsewhere")
    claude.api.script("Report", bash("ls"), hang())

    assert task.fails(WorkError).reason == "sandbox_failed"
    assert task.spent == (TOKENS, USD)


def test_a_gateway_gets_its_own_key_and_never_the_plans_token(task, claude, monkeypatch):
    claude.configure()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", URL)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "gateway-made-up")
    claude.api.script("Report", bash("env"), DONE)
    task.work()

    assert {r.headers["authorization"] for r in claude.api.received} == {"Bearer gateway-made-up"}
    [variables] = claude.api.requests[-1].tool_results
    assert "PATH=" in variables and "made-up" not in variables


def test_a_later_request_resumes_the_session_or_else_repeats_the_conversation(task, claude):
    claude.api.script("Report", DONE, answer({"summary": "again"}))
    task.work()

    assert task.work("Tests fail.").summary == "again"
    assert task.work().summary == "done"
    assert claude.starts[1]["resume"] == claude.starts[0]["session-id"]
    assert task.spent == (2 * TOKENS, 2 * USD)

    shutil.rmtree(claude.home / ".claude/projects")
    task.work("Tests fail.", "Still.")

    assert claude.starts[-1]["session-id"] != claude.starts[0]["session-id"]
    parts = ("You are the Coder.", "Fix the bug.", "You answered", "Tests fail.", "Still.")
    assert sorted(parts, key=claude.api.requests[-1].text.index) == list(parts)
    assert task.spent == (3 * TOKENS, 3 * USD)


def test_at_the_turn_cap_the_conversation_goes_on_and_the_third_time_asks(task, claude):
    task.set(agent_steps=1)
    claude.api.script("Report", READ)

    assert task.fails(NeedsPerson).reason == "too_many_steps"
    assert task.spent == (3 * TOKENS, 3 * USD)
    assert "limit on turns" in claude.api.requests[-1].text

    claude.api.script("Report", READ, DONE)
    assert task.work().summary == "done"
    assert len(claude.api.requests[-1].tool_results) == 4


def test_a_crash_is_retried_in_the_same_session(task, claude, background):
    claude.api.script("Report", READ, hang(), DONE)
    working = background(task)
    wait_for_requests(claude, 2)
    task.wait_until_it_has_used_tokens()
    while not any(claude.home.glob(".claude/projects/*/*.jsonl")):
        time.sleep(0.01)

    os.kill(claude.starts[0]["pid"], signal.SIGKILL)

    failure = working.exception()
    assert (failure.kind, failure.reason) == (ErrorKind.TRANSIENT, "claude_crashed")
    assert task.spent == (1001, None)
    task.work()
    assert claude.starts[1]["resume"] == claude.starts[0]["session-id"]


def test_a_worker_that_dies_has_saved_the_session_and_the_tokens_so_far(task, claude, monkeypatch):
    claude.api.script("Report", READ, hang(), DONE)

    def die():
        if len(claude.api.requests) == 2 and task.load()["charged"]["prompt"]:
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(task, "stopping", die)
        task.fails(SystemExit)
    with task.fenced() as tx:
        ledger.abandon(tx, task.item_id)

    assert not psutil.pid_exists(claude.starts[0]["pid"])
    assert task.spent == (1001, None)
    task.work()
    assert "interrupted" in claude.api.requests[-1].text
    assert task.spent == (2 * TOKENS, 2 * USD)


def test_an_answer_and_its_cost_are_saved_together_or_not_at_all(task, claude, monkeypatch):
    claude.api.script("Report", DONE)
    save = task.save

    def failing(tx, checkpoint, **options):
        save(tx, checkpoint, **options)
        if checkpoint["answers"]:
            raise OSError("the disk is full")

    monkeypatch.setattr(task, "save", failing)
    task.fails(OSError)

    assert task.load()["answers"] == {}
    assert task.read(lambda tx: tx.scalars(sa.select(ledger.calls.outcome)).all()) == [None]


def test_a_limit_parks_every_task_until_a_probes_first_reply(
    task, new_task, claude, later, background
):
    other = new_task("other")
    earliest = clock.now() + timedelta(seconds=7199)
    claude.api.script("Report", READ, plan_limit("five_hour"), READ, hang())

    hold = task.fails(Held).hold

    assert (hold.reason, task.gate.limit_type) == ("waiting_for_quota", "session")
    assert earliest <= hold.until < earliest + timedelta(hours=1)
    assert other.fails(Held).hold.until == hold.until
    assert (len(claude.starts), task.spent) == (1, (TOKENS, USD))

    later(hours=3)
    background(task)
    task.wait_until_it_has_used_tokens()
    assert claude.starts[1]["resume"] == claude.starts[0]["session-id"]
    assert (task.gate, other.read(holds.hold_of, "other")) == (None, None)


def test_with_the_fallback_limited_too_it_waits_for_the_first_to_come_back(task, claude):
    limits = plan_limit("seven_day_opus"), plan_limit("seven_day_sonnet", 5 * 86400)
    claude.api.script("Report", *limits)

    hold = task.fails(Held, model="opus").hold

    assert [request.body["model"].split("-")[1] for request in claude.api.requests] == [
        "opus",
        "sonnet",
    ]
    assert timedelta(hours=1) < hold.until - clock.now() < timedelta(hours=3)


def test_no_credit_parks_the_task_for_a_person(task, claude):
    low = "Your credit balance is too low to access the Anthropic API."
    claude.api.script("Report", error(400, "invalid_request_error", low))

    hold = task.fails(Held).hold

    assert (hold.reason, hold.until, task.gate) == ("platform_quota_exhausted", None, None)


@pytest.mark.parametrize(
    ("reply", "kind", "reason"),
    [
        (error(429, "rate_limit_error"), ModelError, "provider_error"),
        (error(529, "overloaded_error"), ModelError, "provider_error"),
        (error(404, "not_found_error"), NeedsPerson, "request_rejected"),
    ],
)
def test_a_failure_is_raised_by_its_kind_and_paid_for(task, claude, reply, kind, reason):
    claude.api.script("Report", READ, reply)

    assert task.fails(kind).reason == reason
    assert (task.spent, task.gate) == ((TOKENS, USD), None)


def test_without_a_login_the_doctor_and_the_task_say_so(task, claude, backline):
    def diagnosis():
        return next(line for line in backline("doctor").out.splitlines() if " claude " in line)

    assert "2.1.358 (Claude Code), logged in" in diagnosis()
    claude.login.unlink()

    assert "not logged in" in diagnosis()
    assert task.fails(NeedsPerson).reason == "not_logged_in"


def test_a_missing_cli_costs_nothing(task, claude, backline):
    claude.command.unlink()

    assert "BACKLINE_CLAUDE_COMMAND" in str(task.fails(NeedsPerson))
    assert task.read(lambda tx: tx.execute(model_calls.select()).all()) == []
    assert "no working Claude Code" in backline("doctor").out


def test_a_model_or_a_gateway_without_auto_mode_is_stopped(task, claude, monkeypatch):
    claude.api.script("Report", hang())
    assert task.fails(NeedsPerson, model="claude-haiku-4-5").reason == "auto_mode_unavailable"

    # It then relies on a check by the server, which this one does not make.
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    claude.api.script("Report", bash("python3 a.py"), hang())
    assert "gateway must pass" in str(task.fails(NeedsPerson))


def test_three_denials_in_a_row_block_and_a_resume_resets_the_count(task, claude):
    claude.api.classifier_blocks = True
    pushes = [bash(f"git push remote{number}") for number in range(3)]
    claude.api.script("Report", *pushes, hang())

    blocked = task.fails(NeedsPerson)

    assert blocked.reason == "classifier_blocked" and "Bash: git push remote1" in str(blocked)
    claude.api.script("Report", *pushes[:2], DONE)
    assert task.work().summary == "done"


def test_an_unusable_answer_gets_one_repair(task, claude):
    claude.api.script("Report", text("All done."))

    assert task.fails(AgentFailed).reason == "invalid_reply"
    assert len(claude.starts) == 2 and "cannot be used" in claude.api.requests[-1].text


def test_it_is_given_the_money_that_is_left_and_needs_no_price(task, claude):
    budgets.change(task.home, Per.ITEM, usd=0.02)
    claude.api.script("Report", DONE, READ)
    task.work()

    with pytest.raises(Held) as held:
        task.work("More.")

    assert (held.value.hold.reason, task.spent) == ("budget_exceeded", (3 * TOKENS, 3 * USD))
    budgets.change(task.home, Per.ITEM, usd=1)
    claude.api.script("Report", DONE)
    assert task.work("More.").summary == "done"
    assert [start["max-budget-usd"] for start in claude.starts[:2]] == ["0.02", "0.012"]


def test_stops_at_a_cap_that_was_not_reached_are_bounded(task, tmp_path, monkeypatch):
    budgets.change(task.home, Per.DAY, usd=5)
    capped = {"type": "result", "subtype": "error_max_budget_usd", "is_error": True}
    starts = claude_stub(tmp_path, monkeypatch, capped)
    task.set(claude_command=os.environ["BACKLINE_CLAUDE_COMMAND"])
    with task.fenced() as tx:
        task.save(tx, {"session": "earlier", "charged": {"usd": 3}}, answered=False)

    task.fails(NeedsPerson)

    assert [re.search(r"budget-usd=(\d)", flags)[1] for flags in starts()] == ["5", "8"]


@pytest.mark.parametrize("command", ["cat /dev/zero", "cat /dev/zero >&2"])
def test_a_program_that_prints_without_end_is_stopped(task, tmp_path, monkeypatch, command):
    monkeypatch.setattr("resources.claude_code.process.MAX_OUTPUT_BYTES", 20_000_000)
    program = tmp_path / "endless"
    program.write_text(f"#!/bin/sh\nexec {command}\n")
    program.chmod(0o755)
    task.set(claude_command=str(program))

    assert "far too much" in str(task.fails(AgentFailed))


def test_an_oversized_answer_is_not_stored(task, tmp_path, monkeypatch):
    answer = {"summary": "~" * 300_000}
    result = {"type": "result", "subtype": "success", "structured_output": answer}
    claude_stub(tmp_path, monkeypatch, result)
    task.set(claude_command=os.environ["BACKLINE_CLAUDE_COMMAND"])

    assert "over the limit" in str(task.fails(AgentFailed))
    assert "~" not in str(task.load())


def test_parallel_sessions_never_hold_the_same_money(task, new_task, claude, background):
    budgets.change(task.home, Per.DAY, usd=12)
    claude.api.script("Report", READ, hang(), hang(), DONE)
    second, third = new_task("second"), new_task("third")
    for running, requests in ((task, 2), (second, 3)):
        background(running)
        wait_for_requests(claude, requests)

    waiting = background(third)
    task.stop = True

    assert waiting.result().summary == "done"
    assert [float(start["max-budget-usd"]) for start in claude.starts] == [10, 2, 10 - USD]


def test_a_token_budget_interrupts_the_session(task, claude):
    budgets.change(task.home, Per.ITEM, tokens=1000)
    claude.api.script("Report", READ, hang())

    assert task.fails(Held).hold.reason == "budget_exceeded"
    assert (len(claude.starts), task.spent[0] > 1000) == (1, True)


@pytest.mark.parametrize(("frozen", "spent"), [(False, (TOKENS, USD)), (True, (1001, None))])
def test_stopping_ends_the_process_and_its_command(
    task, claude, background, monkeypatch, frozen, spent
):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.1 if frozen else 60)
    claude.api.script("Report", bash("touch begun; tail -f a.py", timeout=200_000))
    claude.configure(env={"ANTHROPIC_BASE_URL": URL}, permissions={"allow": ["Bash(touch:*)"]})
    before = set(psutil.Process().children(recursive=True))
    working = background(task)
    while not (task.folder / "begun").exists():
        time.sleep(0.01)
    task.wait_until_it_has_used_tokens()
    started = set(psutil.Process().children(recursive=True)) - before
    if frozen:
        os.kill(claude.starts[0]["pid"], signal.SIGSTOP)

    task.stop = True

    assert isinstance(working.exception(), CallAborted)
    eventually(lambda: not any(map(is_alive, started)), 5)
    assert task.spent == spent


def test_a_session_that_hangs_is_ended_at_the_time_limit(task, claude):
    task.set(claude_seconds=1)
    claude.api.script("Report", hang())

    assert task.fails(AgentFailed).reason == "timed_out"
