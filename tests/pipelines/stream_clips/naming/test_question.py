"""The replies are model-written."""

import json

import pytest

from pipelines.stream_clips.naming.titles import naming_question
from pipelines.stream_clips.songs import StreamSong
from resources.llm.replies import Malformed
from resources.speech.cues import SpeechCue

SONG = StreamSong(start_ms=0, end_ms=200_000, confidence=0.9)
LINES = ["The cattle sings at half past for,", 'my neighbor pains a "yellow" door', "down the line"]
CUES = [
    SpeechCue(start_ms=20_000 + n, end_ms=30_000, text=text) for n, text in enumerate(LINES * 2)
]
REPLY = {"evidence": "half past for my neighbor", "title": "Kettle", "artist": "Jo", "sure": True}


def read(**changes):
    return naming_question(SONG, CUES).read(json.dumps(REPLY | changes))


def test_the_transcript_is_sent_as_data_with_each_line_once():
    _, data = naming_question(SONG, CUES).prompt.messages
    assert json.loads(data.content) == {"before": [], "song": LINES, "after": []}


def test_too_little_text_is_not_asked_about():
    assert naming_question(SONG, CUES[:1] * 30) is None


def test_a_sure_reply_with_real_evidence_names_the_song():
    names = {"title": "Kettle", "artist": "Jo", "named_by": "model"}
    assert read() == SONG.model_copy(update=names)


@pytest.mark.parametrize(
    "changes",
    [
        {"sure": False},
        {"evidence": "a postman whistles in the rain"},
        {"evidence": "the"},
        {"title": ""},
        {"title": "Unknown"},
    ],
)
def test_any_other_reply_leaves_it_unnamed(changes):
    assert read(**changes) == SONG


def test_a_reply_of_another_shape_is_sent_back():
    with pytest.raises(Malformed):
        naming_question(SONG, CUES).read("It is Kettle.")


def test_words_from_before_the_song_count_only_if_they_hold_the_title():
    song = SONG.model_copy(update={"start_ms": 20_000})
    before = ["the ferry leaves before the dawn", "someone asked for Kettle"]
    question = naming_question(
        song, [*(SpeechCue(start_ms=0, end_ms=9, text=t) for t in before), *CUES]
    )
    replies = (json.dumps(REPLY | {"evidence": text}) for text in before)
    assert [question.read(reply).title for reply in replies] == [None, "Kettle"]
