"""The tool loop with the real store and sandbox, and a scripted model."""

import json
from dataclasses import dataclass, replace
from itertools import count

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from pipelines.agent_org.agents.loop import Exchange, ToolLoop, fit_to_context
from pipelines.agent_org.agents.protocol import AgentFailed, Assignment
from pipelines.agent_org.agents.tools import Read, ToolResult
from resources.frozen import Frozen
from resources.home import Home
from resources.limits import budgets, holds
from resources.limits.holds import Held
from resources.limits.tables import model_calls
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Message, Prompt, estimate_tokens
from resources.llm.providers import client_for
from resources.settings import load_settings
from tests.pipelines.agent_org.agents.worktree import sandbox_for
from tests.support.fakes.model_server import Response, completion, error

journals = sa.Table("test_journals", sa.MetaData(), sa.Column("checkpoint", sa.JSON))
READ = {"tool": "read", "path": "a.py"}
GROW = {"tool": "edit", "path": "a.py", "old": "x = 1\n", "new": "x = 1\n  y = 2\n"}
MISS = {"tool": "edit", "path": "a.py", "old": "z", "new": "y"}


class Report(Frozen):
    text: str = Field(description="What was done.")
    doubt: str | None


DONE = {"text": " done\r\n", "doubt": None}


class Killed(BaseException):
    pass


@dataclass
class Lease:
    home: Home
    item_id: str = "task"
    run_id: str = "run"
    stop: bool = False

    def fenced(self):
        return self.home.store.write()

    def stopping(self):
        return self.stop

    def must_abort(self):
        return False


class Journal:
    """`dies` is asked with each checkpoint whether the worker is killed before it is committed."""

    def __init__(self, store):
        self.store = store
        self.dies = lambda checkpoint: False
        with store.write() as tx:
            journals.create(tx)

    def load(self):
        with self.store.read() as tx:
            return tx.scalar(journals.select())

    def save(self, tx, checkpoint, *, answered):
        tx.execute(journals.delete())
        tx.execute(journals.insert().values(checkpoint=checkpoint))
        if self.dies(checkpoint):
            raise Killed


class Rig:
    def __init__(self, home, model, tmp_path):
        self.model, self.lease, self.journal = model, Lease(home), Journal(home.store)
        self.folder = tmp_path / "work"
        self.sandbox = sandbox_for(self.folder)
        (self.folder / "a.py").write_text("x = 1\n")

    def replies(self, *replies):
        """The last of them is repeated for ever."""
        ready = [each if isinstance(each, Response) else completion(each) for each in replies]
        self.model.script = lambda request: ready[min(request.number, len(ready)) - 1]

    def work(self, *later, tools=True, **changes):
        chosen = load_settings().model_copy(update=changes)
        self.lease.home = replace(self.lease.home, settings=chosen)
        loop = ToolLoop(self.lease, client_for(chosen, "test-model"), "test-model", self.sandbox)
        folder = self.folder if tools else None
        assignment = Assignment("coder", "You code.", ("Fix it.", *later), Report, folder)
        return loop.work(assignment, self.journal).model_dump()

    def sent(self, number=-1):
        return [message["content"] for message in self.model.requests[number].body["messages"]]

    def schema(self):
        return self.model.requests[-1].body["response_format"]["json_schema"]

    @property
    def calls(self):
        return len(self.model.requests)


@pytest.fixture
def rig(model, home, tmp_path):
    return Rig(home, model, tmp_path)


def step(*actions, answer=None):
    return {"note": "Working.", "actions": list(actions), "answer": answer}


def run(command):
    return {"tool": "run", "command": command}


def test_a_fix_takes_one_call_to_look_and_one_to_change_test_and_answer(rig):
    rig.replies(step(READ), step(GROW, run("grep 'y = 2' a.py"), answer=DONE))
    assert rig.work() == DONE
    assert (rig.folder / "a.py").read_text() == "x = 1\n  y = 2\n"
    system, request, _, results = rig.sent()
    assert system.startswith("You code.")
    assert (request, results) == ("Fix it.", "## read a.py: ok\nLines 1-1 of 1.\nx = 1")
    with rig.lease.home.store.read() as tx:
        assert tx.scalars(sa.select(model_calls.c.subject)).all() == ["coder", "coder"]


def test_the_schema_of_a_step_is_in_the_strict_subset(rig):
    rig.replies({"answer": DONE})
    rig.work()
    assert rig.schema()["name"] == "ReportStep"
    fields = rig.schema()["schema"]["properties"]
    actions = fields["actions"]["items"]["anyOf"]
    report, null = fields["answer"]["anyOf"]
    assert [action["properties"]["tool"]["enum"] for action in actions] == [
        [tool] for tool in ("read", "search", "edit", "write", "delete", "run")
    ]
    assert null == {"type": "null"}
    assert report["properties"]["text"] == {"type": "string", "description": "What was done."}
    for each in (rig.schema()["schema"], report, *actions):
        assert each.keys() == {"type", "properties", "required", "additionalProperties"}
        assert each["required"] == list(each["properties"])


def test_without_a_folder_the_reply_is_the_answer(rig):
    rig.replies(DONE)
    assert rig.work(tools=False) == DONE
    assert rig.schema()["name"] == "Report"


def test_a_loosely_written_step_is_understood(rig):
    loose = json.dumps({"actions": [{"tool": "read", "path": None}], "note": None})
    rig.replies(f"I start with {{}}:\n```json\n{loose}\n```", step(answer=DONE))
    assert rig.work() == DONE
    assert rig.sent()[-1].endswith("\na.py")


def test_an_answer_beside_a_failed_action_does_not_count(rig):
    rig.replies(step(run("false"), GROW, answer=DONE | {"text": "early"}), step(answer=DONE))
    assert rig.work() == DONE
    assert "## run false: FAILED" in rig.sent()[-1]
    assert "## edit a.py: ok" in rig.sent()[-1]
    assert "was not taken" in rig.sent()[-1]


def test_a_later_request_continues_the_conversation_and_answers_are_not_paid_for_twice(rig):
    second = DONE | {"text": "again"}
    rig.replies(step(GROW, answer=DONE), step(answer=second))
    for _ in range(2):
        assert rig.work(agent_steps=1) == DONE
        assert rig.work("Once more.", agent_steps=1) == second
    assert rig.calls == 2
    _, first, reply, later = rig.sent()
    assert (first, json.loads(reply), later) == ("Fix it.", step(GROW, answer=DONE), "Once more.")


@pytest.mark.parametrize(
    ("replies", "reason", "calls"),
    [
        ([step()], "went_in_circles", 3),
        ([step(READ)], "went_in_circles", 3),
        ([step(GROW)], "went_in_circles", 3),
        ([step(run("date +%N; false"), answer=DONE)], "went_in_circles", 3),
        ([step(MISS), step(READ)] * 5, "went_in_circles", 5),
        ([step(), step(run("true")), step(), step(GROW), step()], "went_in_circles", 5),
        (["Bananas."], "invalid_reply", 2),
        ([DONE], "invalid_reply", 2),
        ([step({"tool": "write", "path": "a.py"})], "invalid_reply", 2),
        ([completion('{"note": "', finish="length")], "reply_cut_off", 2),
    ],
)
def test_a_model_that_makes_no_progress_is_stopped_soon(rig, replies, reason, calls):
    rig.replies(*replies)
    with pytest.raises(AgentFailed) as stop:
        rig.work()
    assert (stop.value.reason, rig.calls) == (reason, calls)


def test_running_the_same_tests_after_each_change_is_not_a_loop(rig):
    changes = [step({"tool": "write", "path": "a.py", "content": str(n)}) for n in range(4)]
    rig.replies(*(s for each in changes for s in (each, step(run("false")))), step(answer=DONE))
    assert rig.work() == DONE


def test_calls_are_bounded_with_repairs_counted_and_the_model_is_warned(rig):
    rig.replies("Bananas.", *(step(READ | {"start_line": line}) for line in range(9)))
    for _ in range(2):
        with pytest.raises(AgentFailed, match="BACKLINE_AGENT_STEPS"):
            rig.work(agent_steps=6)
    assert rig.calls == 6
    assert "left" not in rig.sent(2)[-1]
    assert "Only 3 replies are left" in rig.sent(3)[-1]
    assert "your last" in rig.sent(5)[-1]


def test_the_last_call_gets_no_repair(rig):
    rig.replies(step(READ), "Bananas.")
    with pytest.raises(AgentFailed):
        rig.work(agent_steps=2)
    assert rig.calls == 2


def test_old_outputs_make_room_for_new_ones(rig):
    rig.replies(*(step(run(f"yes out{n} | head -900")) for n in range(5)), step(answer=DONE))
    rig.work(agent_context_tokens=4000)
    assert all(estimate_tokens("".join(rig.sent(n))) <= 4000 for n in range(6))
    assert rig.sent()[1] == "Fix it."
    assert "yes out0" in rig.sent()[2]
    assert "out0\n" not in rig.sent()[3]
    assert rig.sent()[-1].count("out4\n") == 900


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 2), *[st.integers(0, 16_000)] * 2), max_size=8))
def test_any_conversation_fits_with_its_requests_and_takes_turns(sizes):
    requests = [f"Request {number}. " * 100 for number in range(3)]
    exchanges = [
        Exchange(
            request=request,
            reply="r" * reply,
            actions=(Read(tool="read"),) * 2,
            results=(ToolResult(ok=True, output="歌" * output),) * 2,
        )
        for request, reply, output in sorted(sizes)
    ]
    prompt = fit_to_context(
        Prompt((Message("system", "Code."),), Report, 1), requests, exchanges, "", 4000
    )
    assert prompt.estimated_tokens() <= 4000
    assert [each.content for each in prompt.messages if each.content in requests] == requests
    roles = [each.role for each in prompt.messages]
    assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"]


@pytest.mark.parametrize("fatal", range(2, 8))
def test_a_kill_before_any_checkpoint_of_an_action_repeats_nothing(rig, fatal):
    (rig.folder / "old.py").touch()
    write = {"tool": "write", "path": "new.py", "content": "new"}
    rig.replies(step(GROW, {"tool": "delete", "path": "old.py"}, write, answer=DONE))
    saves = count(1)
    rig.journal.dies = lambda checkpoint: next(saves) == fatal
    with pytest.raises(Killed):
        rig.work()
    assert rig.work() == DONE
    assert rig.calls == 1
    files = {file.name: file.read_text() for file in rig.folder.iterdir() if file.name != ".git"}
    assert files == {"a.py": "x = 1\n  y = 2\n", "new.py": "new"}


def test_an_edit_that_was_intended_but_never_written_is_made(rig):
    rig.replies(step(GROW, answer=DONE))
    rig.journal.dies = lambda checkpoint: checkpoint["exchanges"][-1]["results"]
    with pytest.raises(Killed):
        rig.work()
    (rig.folder / "a.py").write_text("x = 1\n")
    rig.journal.dies = lambda checkpoint: False
    assert rig.work() == DONE
    assert (rig.folder / "a.py").read_text() == "x = 1\n  y = 2\n"


def test_an_interrupted_command_is_reported_and_not_run_again(rig):
    rig.replies(step(run("echo once >> log")), step(answer=DONE))
    rig.journal.dies = lambda checkpoint: checkpoint["exchanges"][-1]["results"]
    with pytest.raises(Killed):
        rig.work()
    rig.journal.dies = lambda checkpoint: False
    assert rig.work() == DONE
    assert (rig.folder / "log").read_text() == "once\n"
    assert "interrupted" in rig.sent()[-1]


def test_a_reply_and_its_cost_are_saved_together(rig):
    rig.replies(step(answer=DONE))
    rig.journal.dies = lambda checkpoint: True
    with pytest.raises(Killed):
        rig.work()
    with rig.lease.home.store.read() as tx:
        assert tx.scalars(sa.select(model_calls.c.outcome)).all() == [None]


def test_a_stopping_run_keeps_the_reply_and_acts_later(rig):
    def stop_and_reply(request):
        rig.lease.stop = True
        return completion(step(GROW, answer=DONE))

    rig.model.script = stop_and_reply
    with pytest.raises(CallAborted):
        rig.work()
    assert (rig.folder / "a.py").read_text() == "x = 1\n"
    rig.lease.stop = False
    assert (rig.work(), rig.calls) == (DONE, 1)


def test_work_resumes_where_a_budget_paused_it(rig):
    costly = completion(step(GROW), usage={"prompt_tokens": 9000, "completion_tokens": 900})
    rig.replies(costly, step(answer=DONE))
    budgets.change(rig.lease.home, budgets.Per.ITEM, tokens=10_000)
    with pytest.raises(Held):
        rig.work()
    assert rig.calls == 1
    budgets.change(rig.lease.home, budgets.Per.ITEM, clear=True)
    assert (rig.work(), rig.calls) == (DONE, 2)
    assert (rig.folder / "a.py").read_text() == "x = 1\n  y = 2\n"


def test_work_resumes_after_a_quota_wait(rig, later):
    used_up = error(429, headers={"retry-after": "7200"})
    rig.replies(step(GROW), used_up, step(answer=DONE))
    with pytest.raises(Held):
        rig.work()
    later(hours=3)
    with rig.lease.fenced() as tx:
        holds.lift(tx, rig.lease.item_id, probe_now=False)
    assert rig.work() == DONE
    assert rig.sent(2) == rig.sent(1)


def test_a_providers_failure_is_left_to_the_engine(rig):
    rig.replies(step(GROW), error(500), step(answer=DONE))
    with pytest.raises(ModelError, match="The provider failed"):
        rig.work()
    assert rig.work() == DONE
    assert rig.sent(2) == rig.sent(1)
