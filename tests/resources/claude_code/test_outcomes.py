import json
import random
from datetime import UTC, datetime

import pytest

from resources.claude_code.outcomes import NextStep, classify
from resources.claude_code.process import require_claude
from resources.claude_code.transcript import (
    Interruption,
    ResultEvent,
    SessionLog,
    SessionUsage,
    charge,
)
from resources.errors import Refused
from resources.settings import Settings

NOW = datetime(2026, 1, 30, 12, tzinfo=UTC)
LIMIT = "You've hit your weekly limit"


def transcript_of(*events, stderr=""):
    transcript = SessionLog()
    for event in events:
        transcript.read(json.dumps(event).encode())
    transcript.stderr = stderr
    return transcript


def result(text="", **fields):
    return {"type": "result", "subtype": "success", "is_error": True, "result": text, **fields}


def rate(status, **info):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, **info}}


def returned(use, text=""):
    block = {"type": "tool_result", "tool_use_id": use, "content": text}
    return {"type": "user", "message": {"content": [block]}}


def denial(use, by="classifier", message=""):
    why = {"decision_reason_type": by, "message": message}
    return {"type": "system", "subtype": "permission_denied", "tool_use_id": use, **why}


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([rate("rejected"), result(LIMIT, is_error=False)], "answered"),
        ([result("too many classifier denials \ud83d", is_error=False)], "answered"),
        ([*map(denial, "abc"), result(is_error=False)], "classifier_blocked"),
        (
            [result("Agent aborted: too many classifier denials in headless mode")],
            "classifier_blocked",
        ),
        ([rate("rejected", errorCode="credits_required"), result()], "platform_quota_exhausted"),
        ([result("Usage credits required for 1M context")], "platform_quota_exhausted"),
        ([result("Credit balance is too low")], "platform_quota_exhausted"),
        (
            [result('API Error: 429 {"code":"1113","message":"余额不足"}', api_error_status=429)],
            "platform_quota_exhausted",
        ),
        ([rate("rejected"), result("Invalid API key")], "not_logged_in"),
        ([{"type": "assistant", "error": "authentication_failed"}, result()], "not_logged_in"),
        ([rate("rejected", rateLimitType="new"), result("Words never seen before")], "usage_limit"),
        ([rate("rejected", resetsAt=NOW.timestamp() + 60)], "usage_limit"),
        ([rate("rejected"), result("Try later", api_error_status=429)], "provider_error"),
        ([result(None, subtype="error_during_execution", errors=[LIMIT])], "usage_limit"),
        ([rate("rejected"), rate("allowed", overageStatus="rejected"), result()], "provider_error"),
        ([returned("a", LIMIT), result(api_error_status=500)], "provider_error"),
        ([result("Request rejected (429)", api_error_status=429)], "provider_error"),
        ([result("No such model", api_error_status=404)], "request_rejected"),
        ([result(terminal_reason="prompt_too_long", api_error_status=400)], "request_too_large"),
        ([returned("a", LIMIT)], "claude_crashed"),
    ],
)
def test_an_outcome_is_classified_by_the_first_rule_that_fits(events, reason):
    assert classify(transcript_of(*events), NOW).reason == reason


@pytest.mark.parametrize(
    ("stderr", "then"),
    [
        ("No conversation found with session ID: 1", NextStep.NEW_SESSION),
        ("error: unknown option '--json-schema'", NextStep.ASK_PERSON),
        ("Error: sandbox required but unavailable", NextStep.ASK_PERSON),
        ("Killed", NextStep.RETRY),
    ],
)
def test_without_a_result_its_standard_error_tells_why(stderr, then):
    ending = classify(transcript_of(stderr=stderr), NOW)

    assert (ending.next, stderr in ending.message) == (then, True)


def test_only_the_classifiers_own_denials_count_toward_its_thresholds():
    rng = random.Random(1)
    outage = "is temporarily unavailable, so auto mode cannot determine the safety of Bash"
    denials = {"d": ("classifier", ""), "r": ("rule", ""), "o": ("classifier", outage)}
    for _ in range(200):
        actions = "".join(rng.choices(["da", "dda", "dra", "o", "r", "d"], k=rng.randrange(30)))
        events = []
        for use, action in enumerate(actions):
            events += [denial(str(use), *denials[action])] if action in denials else []
            events.append(returned(str(use)))

        judged = actions.replace("r", "").replace("o", "")
        assert transcript_of(*events).blocked == ("ddd" in judged or judged.count("d") >= 20)


def test_damaged_lines_are_skipped():
    rng = random.Random(2)
    usage = {"type": "assistant", "message": {"id": "m", "usage": {"input_tokens": 5}}}
    lines = [json.dumps(e).encode() for e in (usage, denial("a"), rate("allowed"), result())]
    for _ in range(1000):
        transcript, line = SessionLog(), bytearray(rng.choice(lines))
        line[rng.randrange(len(line))] = rng.randrange(256)
        for noise in (line, line[: rng.randrange(len(line))], b"", b"[]", b"null", b'{"type": 1}'):
            transcript.read(bytes(noise))
        transcript.read(json.dumps(result(is_error=False)).encode())

        assert classify(transcript, NOW).next is NextStep.READ_ANSWER


def test_cached_tokens_and_subagents_are_charged():
    main = {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheCreationInputTokens": 300}
    models = {"opus": main | {"outputTokens": 4}, "haiku": {"inputTokens": 9, "outputTokens": 5}}
    ended = ResultEvent.model_validate(result(total_cost_usd=2, modelUsage=models))

    cost, _ = charge(SessionUsage(), SessionUsage(prompt=321), ended, None)

    assert cost == SessionUsage(prompt=330, completion=9, usd=2)


@pytest.mark.parametrize(("version", "carries"), [("2.1.276", False), ("2.1.277", True)])
def test_a_sessions_charges_add_up_to_what_it_used(version, carries):
    rng = random.Random(3)
    for _ in range(200):
        earlier, costs, tokens, usd = SessionUsage(), [], 0, 0
        for crashed in (*rng.choices([False, carries], k=rng.randrange(6)), False):
            now_tokens, now_usd = rng.randint(1, 999), rng.randint(1, 9)
            tokens, usd = tokens + now_tokens, usd + now_usd
            named, cost = (tokens, usd) if carries else (now_tokens, now_usd)
            fields = result(total_cost_usd=cost, modelUsage={"opus": {"inputTokens": named}})
            ended = None if crashed else ResultEvent.model_validate(fields)
            cost, earlier = charge(
                earlier, SessionUsage(prompt=rng.randint(0, now_tokens)), ended, version
            )
            costs.append(cost)

        assert (sum(b.tokens for b in costs), sum(b.usd or 0 for b in costs)) == (tokens, usd)


def test_a_missing_command_is_refused_with_the_fix(tmp_path):
    command = "/bin/sh"
    require_claude(Settings(home=tmp_path, claude_command=command))

    with pytest.raises(Refused, match="BACKLINE_CLAUDE_COMMAND"):
        require_claude(Settings(home=tmp_path, claude_command=f"{command}-gone"))


def test_what_is_quoted_from_its_events_is_short():
    denials = [{"tool_name": "Bash", "tool_input": f"{n} " * 500} for n in range(500)]
    blocked = transcript_of(*map(denial, "abc"), result(permission_denials=denials))
    started = transcript_of({"type": "system", "subtype": "init", "permissionMode": "a " * 50_000})
    started.interruption = Interruption.NO_AUTO_MODE

    for transcript in (blocked, started):
        assert len(classify(transcript, NOW).message) < 7000
