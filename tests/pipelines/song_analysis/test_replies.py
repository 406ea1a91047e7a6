"""What is asked of the model, and which of its replies are accepted. Replies are model-written."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.replies import songs
from pipelines.song_analysis.reply_checks import ReplyChecks
from pipelines.song_analysis.result import Word
from resources.llm.replies import Malformed
from tests.support.driver import verses
from tests.support.fakes.model_server import USAGE, answer, completion, error

GOOD = {
    "窓を開けて歌う": ("I open the window and sing", "窓 を 開けて 歌う"),
    "朝の光の中で": ("In the morning light", "朝 の 光 の 中 で"),
    "君を待っている": ("I am waiting for you", "君 を 待っている"),
    "風が名前を呼ぶ": ("The wind calls your name", "風 が 名前 を 呼ぶ"),
}
FIRST, SECOND, THIRD, LAST = GOOD
REFUSAL = "I'm sorry, but I can't translate copyrighted song lyrics"


def reply(*lines, **changes):
    words = [{"surface": w, "meaning": "m"} for line in lines for w in GOOD[line][1].split()]
    return {"translation": ", ".join(GOOD[line][0] for line in lines), "words": words} | changes


def answering(model, bad=lambda request: None, **summary):
    def script(request):
        given = bad(request) or (request.line and reply(request.line))
        return completion(given or answer(request, **summary))

    model.script = script


def translations(song):
    return [line["translation"] for line in song["lines"]]


@pytest.mark.parametrize(
    ("useless", "reason"),
    [
        (reply(FIRST, translation=FIRST), "invalid_reply"),
        (reply(FIRST, translation="打开窗户唱歌"), "invalid_reply"),
        (reply(FIRST, translation="Mado o akete utau"), "invalid_reply"),
        (reply(FIRST, SECOND, THIRD), "invalid_reply"),
        (reply(FIRST, SECOND, THIRD, words=reply(FIRST)["words"]), "invalid_reply"),
        (reply(THIRD), "invalid_reply"),
        (reply(FIRST, translation=REFUSAL, words=[]), "refused"),
        (REFUSAL, "refused"),
    ],
    ids=["echo", "Chinese", "romaji", "merged", "merged text", "other line", "refusal", "prose"],
)
def test_a_useless_reply_gets_one_repair_and_then_fails_its_line(backline, model, useless, reason):
    answering(model, lambda request: request.line == FIRST and useless)

    done = backline.json("song", backline.write(list(GOOD)))

    assert (done.code, done.item["lines"][0]["reason"]) == (3, reason)
    assert translations(done.item) == [None, *(GOOD[line][0] for line in list(GOOD)[1:])]
    assert Counter(model.asked) == Counter([*GOOD, FIRST, None])


def test_a_repair_names_the_problem_and_its_good_reply_is_kept(backline, model):
    answering(model, lambda r: r.line == FIRST and not r.is_repair and reply(THIRD))

    song = backline.json("song", backline.write(list(GOOD))).item

    (repair,) = (request for request in model.requests if request.is_repair)
    assert "not those of this line" in repair.body["messages"][-1]["content"]
    assert (song["state"], translations(song)[0]) == ("succeeded", GOOD[FIRST][0])


def test_sounds_names_and_lines_in_the_target_language_pass_unchanged(backline, model):
    kept = ["La la la", "ラララ", "Maria", "Hold me close tonight"]
    answering(model, lambda request: request.line in kept and {"translation": request.line})

    song = backline.json("song", backline.write([*GOOD, *kept]), "--from=ja").item

    assert (song["state"], translations(song)[4:]) == ("succeeded", kept)
    assert not any(request.is_repair for request in model.requests)


def test_no_good_reply_of_the_benchmark_is_rejected():
    assert [p for song in songs() for good in song.replies if (p := song.problem(good))] == []


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text(min_size=1), st.text(), st.lists(st.text(), max_size=4))
def test_any_reply_is_accepted_or_malformed_and_an_empty_one_never_passes(line, text, surfaces):
    checks, words = ReplyChecks("ja", "ko"), [Word(surface=each) for each in surfaces]
    try:
        checks.check_line(line, text, words, other_lines=surfaces)
    except Malformed as problem:
        assert str(problem)
    with pytest.raises(Malformed):
        checks.check_line(f"窓を{line}", "…", words)


@pytest.mark.parametrize(
    ("theme", "reason"), [(REFUSAL, "declines"), ("一首关于等待的歌", "not written in English")]
)
def test_a_useless_summary_fails(backline, model, theme, reason):
    answering(model, theme=theme, story="", key_words=[])

    song = backline.json("song", backline.write(list(GOOD))).item

    assert (song["reason"], reason in song["message"]) == ("summary_failed", True)


def sentence(*pairs):
    return {"lines": [{"line": line, "translation": text} for line, text in pairs]}


def test_the_summary_revises_a_sentence_only_where_it_is_sung_and_never_a_correction(
    backline, model
):
    revised = sentence((SECOND, "In the light of morning,"), (THIRD, "I wait for you"))
    unusable = sentence((LAST, "风呼唤着名字"), (THIRD, "Still waiting"))
    answering(model, sentences=[revised, unusable, sentence(("Not a line", "x"), (FIRST, "y"))])

    song = backline.json("song", backline.write([*GOOD, THIRD])).item

    expected = [GOOD[FIRST][0], "In the light of morning,", "I wait for you", GOOD[LAST][0]]
    assert translations(song) == [*expected, GOOD[THIRD][0]]
    assert [line["revised"] for line in song["lines"]] == [False, True, True, False, False]

    backline("correct", song["id"], 2, "--translation", "At dawn")
    answering(model, lambda r: r.line and reply(FIRST, translation="I sing"), sentences=[revised])
    song = backline.json("redo", song["id"], 1).item

    assert translations(song)[:3] == ["I sing", "At dawn", "I wait for you"]
    shown = json.loads(model.requests[-1].body["messages"][1]["content"])["lines"]
    assert shown[1] == {"line": SECOND, "translation": "At dawn", "fixed": True}


def test_a_revision_does_not_outlive_the_answer_that_it_revised(backline, model):
    answering(model, sentences=[sentence((SECOND, "In morning light,"), (THIRD, "I wait"))])
    song_id = backline.json("song", backline.write(list(GOOD))).item["id"]
    model.script = lambda r: (
        completion(reply(SECOND, translation="At dawn")) if r.line else error(400)
    )

    song = backline.json("redo", song_id, 2).item

    assert (song["state"], translations(song)[1:3]) == ("succeeded", ["At dawn", GOOD[THIRD][0]])


def test_a_level_and_instructions_reach_every_call_and_make_a_new_song(backline, model):
    path = backline.write(verses(2))
    plain = backline.json("song", path).item
    backline("correct", plain["id"], 1, "--translation", "Mine")
    model.behave()
    flags = ["--level", "beginner", "--instructions", "The singer is a $girl."]

    guided = backline.json("song", path, *flags).item

    prompts = [request.body["messages"][0]["content"] for request in model.requests]
    assert [("is a beginner" in p, "a $girl." in p) for p in prompts] == [(True, True)] * 3
    assert (guided["level"], translations(guided)[0]) == ("beginner", "Mine")
    model.behave()
    assert backline.json("song", path, *flags).item["id"] == guided["id"] != plain["id"]
    assert backline.json("song", path, "--instructions", " ").item["id"] == plain["id"]
    assert model.asked == []


@pytest.mark.parametrize(
    ("cached", "price", "usd"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 80}}, {"cached_input": 1}, 0.00128),
        ({"prompt_cache_hit_tokens": 80}, {"cached_input": 0}, 0.0012),
        ({"prompt_tokens_details": {"cached_tokens": 80}}, {}, 0.002),
    ],
)
def test_cached_input_has_its_own_price(backline, model, monkeypatch, cached, price, usd):
    prices = {"test-model": {"input": 10, "output": 20} | price}
    monkeypatch.setenv("BACKLINE_PRICES", json.dumps(prices))
    model.script = lambda request: completion(answer(request), usage=USAGE | cached)

    song = backline.json("song", backline.write(verses(1))).item

    assert song["usage"]["usd"] == pytest.approx(2 * usd)
