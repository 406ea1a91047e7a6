"""Whole songs against providers that misbehave."""

import json
import threading
import time
from collections import Counter

from resources.home import open_home
from tests.support.driver import verses
from tests.support.fakes.model_server import KEY, Response, answer, completion, error, translated


def outcomes(song):
    return {line["text"]: (line["state"], line["reason"]) for line in song["lines"]}


def test_every_transient_fault_is_retried_with_one_more_call(backline, model):
    faults = {
        "An error inside success": error(200, code=502),
        "A web page": Response(b"<html></html>"),
        "A blank body": Response(b"\n"),
        "No choices": Response({"choices": []}),
        "Empty content": completion(""),
        "A reply cut off": completion('{"translation": "Ro', finish="length"),
        "Unclosed thinking": completion('<think>{"translation": "a draft"}'),
        "A dropped connection": Response(drop=True),
        "A bad generation": error(400, code="json_validate_failed"),
        "Credit held for a moment": error(402, headers={"retry-after-ms": "20"}),
    }
    model.script = lambda request: faults.get(request.line) if request.nth == 1 else None

    song = backline.json("song", backline.write(list(faults))).item

    assert [line["translation"] for line in song["lines"]] == list(map(translated, faults))
    assert Counter(model.asked) == dict.fromkeys(faults, 2) | {None: 1}
    room = [each.body["max_tokens"] for each in model.requests if each.line == "A reply cut off"]
    assert room == [4096, 8192]


def test_a_permanent_fault_fails_its_own_line_with_a_reason_and_few_calls(backline, model):
    faults = {
        "A refusal": (completion(None, refusal="No."), "refused", 1),
        "A filtered reply": (completion(None, finish="content_filter"), "refused", 1),
        "A recitation": (completion(None, finish="RECITATION"), "refused", 1),
        "A flagged line": (error(403, "Flagged by moderation"), "refused", 1),
        "Too much at once": (error(413, code="rate_limit_exceeded"), "request_too_large", 1),
        "Always cut off": (completion("{", finish="length"), "reply_cut_off", 2),
        "Always empty": (completion(""), "invalid_reply", 2),
    }
    model.script = lambda request: faults.get(request.line, [None])[0]

    song = backline.json("song", backline.write([*faults, "A good line"])).item

    assert (song["state"], outcomes(song)["A good line"]) == ("partial", ("succeeded", None))
    for line, (_, reason, calls) in faults.items():
        assert (outcomes(song)[line], model.asked.count(line)) == (("failed", reason), calls)


def test_thinking_and_fences_need_no_repair_and_missing_usage_is_estimated(backline, model):
    model.script = lambda request: completion(
        f"<think>{{ hm }}</think>\n```json\n{json.dumps(answer(request))}\n```", usage=None
    )

    song = backline.json("song", backline.write(verses(2))).item

    assert (song["state"], song["usage"]["calls"]) == ("succeeded", 3)
    assert song["usage"]["estimated"]
    assert min(song["usage"]["prompt_tokens"], song["usage"]["completion_tokens"]) > 0


def test_a_quoted_key_is_neither_printed_nor_stored(backline, model):
    lines = verses(2)
    model.script = lambda request: error(500, f"Bad: {KEY}") if request.line == lines[0] else None

    done = backline.json("song", backline.write(lines))

    assert "Bad: [key]" in done.out
    assert KEY not in done.out + done.err
    stored = [path for path in open_home().settings.home.rglob("*") if path.is_file()]
    assert [path for path in stored if KEY.encode() in path.read_bytes()] == []


def allowing(at_once, seconds):
    """A provider that answers in `seconds`, and turns away what is over `at_once`."""
    room = threading.Semaphore(at_once)

    def script(request):
        if not room.acquire(blocking=False):
            return error(429, "Too many concurrent requests")
        time.sleep(seconds)
        room.release()
        return completion(answer(request))

    return script


def test_concurrency_backs_off_under_429s_and_recovers_after_them(backline, model):
    model.script = allowing(4, seconds=0.15)

    song = backline.json("song", backline.write(verses(60))).item

    assert set(outcomes(song).values()) == {("succeeded", None)}
    assert len(model.requests) - 61 <= 25  # Twelve of the first sixteen cannot be helped.

    model.behave()
    model.delay, model.most_in_flight = 0.3, 0
    assert backline("song", backline.write(verses(60, of="the day"))).code == 0
    assert model.most_in_flight >= 7


def test_a_provider_that_is_busy_with_our_own_call_is_not_out_of_quota(
    backline, model, monkeypatch
):
    monkeypatch.setenv("BACKLINE_MAX_ATTEMPTS", "2")
    model.script = allowing(1, seconds=0.6)

    song = backline.json("song", backline.write(verses(4))).item

    assert song["state"] == "succeeded"
