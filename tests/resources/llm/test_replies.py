"""Finding the answer in a model's text, and reading whatever else a provider may send."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from resources.errors import ErrorKind
from resources.frozen import Frozen
from resources.llm.errors import ModelError, classify
from resources.llm.replies import Malformed, parse, read_reply
from resources.text import storable
from tests.support.fakes.model_server import USAGE

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
DRAFT = '{"translation": "a draft"}'
WRAPPINGS = [
    "@",
    "```json\n@\n```",
    "```\n@\n```\nI hope that helps {you}.",
    "Here it is, in the form {translation}: @",
    "<think></think>@",
    "<think>\n\n</think>\n\n@",
    f"<think>Perhaps {DRAFT}? Or {{ </think>\n```json\n@\n```",
    f"<thought>{DRAFT}</thought>@",
    f"The template opened this block. {DRAFT}</think>@",
]


class Translation(Frozen):
    translation: str


def shaped_like_a_reply():
    """Any JSON, with the names and values that the readers look for."""
    names = "choices message content error code type usage finish_reason refusal text details"
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
    return st.recursive(
        leaves | st.sampled_from([402, 429, "503", "stop", "length", "insufficient_quota"]),
        lambda part: (
            st.lists(part, max_size=2)
            | st.dictionaries(st.sampled_from([*names.split(), *USAGE]), part, max_size=4)
        ),
        max_leaves=8,
    )


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@settings(seeded, max_examples=25)
@given(text=st.text(), indent=st.sampled_from([None, 2]))
@example(text='a "}" and ``` in a lyric', indent=None)
def test_the_answer_is_found_in_any_wrapping(wrapping, text, indent):
    answer = json.dumps({"translation": text}, indent=indent, ensure_ascii=False)

    assert parse(wrapping.replace("@", answer), Translation).translation == storable(text).strip()


def test_a_think_tag_inside_the_answer_is_only_text():
    assert parse('{"translation": "</think>"}', Translation).translation == "</think>"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I am sorry.",
        "<think>only this</think>",
        f"<think>Perhaps {DRAFT}, but",
        f'{{"words": [{DRAFT}], "translation": "cut o',
        '{"translation": null}',
        '{"a":' * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_draft_or_a_fragment_is_never_taken_for_the_answer(text):
    with pytest.raises(Malformed):
        parse(text, Translation)


@seeded
@given(
    anything=shaped_like_a_reply(),
    content=shaped_like_a_reply(),
    usage=st.dictionaries(st.sampled_from(list(USAGE)), st.integers()),
)
def test_any_body_gives_a_storable_reply_or_a_model_error(anything, content, usage):
    choices = [[anything], [{"message": anything}], [{"message": {"content": content}}]]
    for body in (anything, *({"choices": each, "usage": usage} for each in choices)):
        with suppress(ModelError):
            reply = read_reply({}, json.dumps(body).encode())
            assert reply.text == storable(reply.text)
            if reply.usage:
                assert min(reply.usage.prompt_tokens, reply.usage.completion_tokens) >= 0


@seeded
@given(
    status=st.just(200) | st.integers(300, 599),
    headers=st.dictionaries(
        st.sampled_from(["retry-after", "retry-after-ms", "x-ratelimit-reset-tokens"]),
        st.text(max_size=8) | st.floats().map(str) | st.integers().map(str),
    ),
    body=shaped_like_a_reply(),
)
@example(429, {"retry-after": "9" * 400}, None)
@example(429, {"retry-after": "1 Jan 99999999999999999999 00:00:00 GMT"}, None)
def test_any_error_is_classified_the_same_in_a_list_and_has_a_sane_wait(status, headers, body):
    headers |= {"x-ratelimit-remaining-tokens": "0"}

    problem, listed = (classify(status, headers, each) for each in (body, [body]))

    assert (problem.kind, problem.reason) == (listed.kind, listed.reason)
    assert problem.wait is None or 0 <= problem.wait <= 366 * 86400
    assert problem.kind is not ErrorKind.RATE_LIMIT or (problem.wait or 0) <= 60
    assert "\n" not in str(problem)


@seeded
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
@example("  indented\r\n\x0c\x1b\n")
def test_code_is_read_untrimmed(text):
    assert parse(json.dumps({"translation": text}), Translation, trim=False).translation == text


def test_untrimmed_text_is_still_text():
    assert parse(r'{"translation": " \u0000\ud83d"}', Translation, trim=False).translation == " "
