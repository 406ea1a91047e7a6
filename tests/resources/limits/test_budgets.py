import json
from collections import Counter

import pytest

from resources.llm.messages import estimate_tokens
from tests.support.driver import lines_in, moves, verses
from tests.support.fakes.model_server import answer, completion


def charge_all_that_is_allowed(model):
    """The worst case: every reply uses its whole token limit."""
    billed = []

    def script(request):
        prompt = len(json.dumps(request.body["messages"])) // 4
        billed.append(prompt + request.body["max_tokens"])
        usage = {"prompt_tokens": prompt, "completion_tokens": request.body["max_tokens"]}
        return completion(answer(request), usage=usage)

    model.script = script
    return billed


def test_a_breach_pauses_and_raising_the_limit_resumes_where_it_stopped(backline, model):
    lines = verses(40)
    backline("budget", "--tokens", 5000)

    done = backline.json("song", backline.write(lines))

    song = done.item
    assert (done.code, song["state"], song["reason"]) == (3, "running", "budget_exceeded")
    assert song["needs_person"]
    assert 2000 < song["usage"]["total_tokens"] <= 5000
    assert {line["reason"] for line in song["lines"]} == {None, "budget_exceeded"}
    assert len(lines_in(song, "retry_wait")) == 40 - len(model.requests)
    (run,) = backline.runs()
    assert (run.status.value, run.tags["backline/reason"]) == ("SUCCESS", "budget_exceeded")
    assert backline.run_what_is_due("dispatch") == []

    backline("budget", "--tokens", 1_000_000)

    assert backline.run_what_is_due("dispatch") == [song["id"]]
    song = backline.show(song["id"])
    assert song["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*lines, None])
    assert moves(song, "budget_guardrail") == [("monitoring", "paused"), ("paused", "monitoring")]
    assert moves(song, "usage_limit_wait") == []


def test_resume_cannot_spend_past_a_limit_but_resumes_the_next_day(backline, model, later):
    backline("budget", "--tokens", 5000)
    song_id = backline.json("song", backline.write(verses(24))).item["id"]
    asked = len(model.requests)

    assert (backline("resume", song_id).code, len(model.requests)) == (3, asked)
    later(days=1)
    assert backline("resume", song_id).code == 0


def test_a_budget_holds_against_parallel_calls_of_two_processes(backline, model):
    billed = charge_all_that_is_allowed(model)
    backline("budget", "--tokens", 100_000, "--per", "month")
    paths = [backline.write(verses(40, of=name), f"{name}.lrc") for name in ("dawn", "dusk")]

    commands = [backline.start("song", path, "--json") for path in paths]

    outcomes = [command.finish() for command in commands]
    assert [(each.code, each.item["reason"]) for each in outcomes] == [(3, "budget_exceeded")] * 2
    assert 95_000 < sum(billed) <= 100_000
    assert backline.json("budget").items[2]["used"]["total_tokens"] == sum(billed)


def test_a_money_limit_holds(backline, model, monkeypatch):
    monkeypatch.setenv("BACKLINE_PRICES", '{"test-model": {"input": 10, "output": 40}}')
    charge_all_that_is_allowed(model)
    backline("budget", "--usd", 1)

    song = backline.json("song", backline.write(verses(30))).item

    assert song["reason"] == "budget_exceeded"
    assert 0.95 < song["usage"]["usd"] <= 1


def test_a_limit_per_item_leaves_other_items_alone(backline, model):
    backline("budget", "--tokens", 3000, "--per", "item")
    paths = [backline.write(verses(count), f"{count}.lrc") for count in (50, 2)]

    assert [song["reason"] for song in backline.json("song", *paths).items] == [
        "budget_exceeded",
        None,
    ]


def test_a_money_limit_and_a_model_without_a_price_are_refused_together(
    backline, model, monkeypatch
):
    refused = backline("budget", "--usd", 5)
    assert (refused.code, "BACKLINE_PRICES" in refused.err) == (2, True)
    assert backline.json("budget").items[1]["usd"] is None

    monkeypatch.setenv("BACKLINE_PRICES", '{"test-model": 2}')
    backline("budget", "--usd", 5)
    assert backline("song", backline.write(verses(1)), "--model", "unpriced").code == 2

    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    monkeypatch.delenv("BACKLINE_PRICES")
    assert backline.json("resume", song_id).item["reason"] == "price_unknown"
    assert model.asked == []


def test_a_reply_without_usage_is_charged_an_estimate_that_is_marked(backline, model):
    model.script = lambda request: completion(answer(request), usage=None)

    usage = backline.json("song", backline.write(verses(1))).item["usage"]

    sent = sum(len(m["content"]) for request in model.requests for m in request.body["messages"])
    assert usage["estimated"]
    assert sent / 4 < usage["prompt_tokens"] < sent
    assert usage["completion_tokens"] > 0
    assert "partly estimated" in backline("budget").out


def test_the_estimate_allows_a_token_for_every_byte_of_other_scripts():
    assert estimate_tokens("故郷😛") >= len("故郷😛".encode())


@pytest.mark.parametrize(
    "flags",
    [
        ["--tokens", -1],
        ["--usd", "nan"],
        ["--usd", "inf"],
        ["--tokens", 10**30],
        ["--clear", "--usd", 1],
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(backline, flags):
    assert backline("budget", *flags).code == 2
    assert {(each["tokens"], each["usd"]) for each in backline.json("budget").items} == {
        (None, None)
    }
