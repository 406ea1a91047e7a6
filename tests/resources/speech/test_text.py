"""What becomes of Whisper's output: its language, its cleaning and its subtitles."""

import subprocess
import sys

import pysubs2
import pytest

from resources.speech import to_srt
from resources.speech.cues import SpeechCue, clean
from resources.speech.whisper import choose_languages


@pytest.fixture
def kept(pcm, noise):
    def texts_kept(*texts, **doubts):
        cues = [
            SpeechCue(start_ms=index * 1000, end_ms=(index + 1) * 1000, text=text, **doubts)
            for index, text in enumerate(texts)
        ]
        return [cue.text for cue in clean(cues, pcm(noise(10)), 0, 10_000)]

    return texts_kept


@pytest.mark.parametrize(
    "phrase",
    [
        "Please like and subscribe!",
        "Sous-titres réalisés par la communauté d'Amara.org",
        "ご視聴ありがとうございました",
        "請不吝點贊 訂閱",
        "Продолжение следует...",
    ],
)
def test_a_stock_phrase_is_dropped_only_when_whisper_is_unsure(kept, phrase):
    assert kept(phrase, no_speech=0.3, log_probability=-0.3) == []
    assert kept(phrase, no_speech=0.01, log_probability=-0.9) == []
    assert kept(phrase, no_speech=0.01, log_probability=-0.3) == [phrase]


def test_doubtful_lyrics_stay(kept):
    assert kept("you and the music", no_speech=0.9, log_probability=-2) == ["you and the music"]


def test_a_loop_is_cut_to_its_first_occurrence(kept):
    assert kept("Now" + " wake up," * 40) == ["Now wake up,"]
    assert kept(*["Wake up."] * 8, "Morning") == ["Wake up.", "Morning"]


def test_a_refrain_and_a_round_number_are_no_loops(kept):
    lines = ["la la la", "la la la", "la la la", "1000000 fans"]
    assert kept(*lines) == lines


def test_only_storable_words_are_kept(kept):
    assert kept("[Music]", "(applause)", "♪ a\x00b\n c ♪", "...") == ["a b c"]


def test_text_over_digital_silence_is_dropped(pcm, noise):
    cues = [
        SpeechCue(start_ms=0, end_ms=900, text="said"),
        SpeechCue(start_ms=1000, end_ms=1900, text="not"),
    ]
    assert clean(cues, pcm(noise(1), 1), 0, 2000) == (cues[0],)


def test_cues_are_put_in_order_and_inside_the_chunk(pcm, noise):
    times = [(2500, 9000), (500, 2000), (1500, 2200), (4500, 5000), (0, 400)]
    cues = [SpeechCue(start_ms=start, end_ms=end, text=f"at {start}") for start, end in times]
    fitted = clean(cues, pcm(noise(6)), 1000, 4000)
    assert [(c.start_ms, c.end_ms) for c in fitted] == [(1000, 2000), (2000, 2200), (2500, 4000)]


@pytest.mark.parametrize(
    ("belief", "language"),
    [
        ({"en": 0.5, "zh": 0.1}, "zh"),
        ({"ja": 0.8, "zh": 0.15}, "ja"),
        ({"es": 0.45, "la": 0.3, "zh": 0.001}, "es"),
    ],
    ids=["music does not flip it", "a clear song does", "so does one that is plainly not the talk"],
)
def test_the_language_of_a_window_amid_talk(belief, language):
    talk = {"zh": 0.98, "en": 0.01}
    assert choose_languages([talk, belief, talk]) == ["zh", language, "zh"]


def test_a_subtitle_reader_reads_the_srt():
    cues = [
        SpeechCue(start_ms=5, end_ms=1200, text="one\n\ntwo"),
        SpeechCue(start_ms=3_599_999, end_ms=3_723_004, text="三 {\\b1} <i> -->"),
    ]
    read = pysubs2.SSAFile.from_string(to_srt(cues), "srt")
    assert [(line.start, line.end, line.text) for line in read] == [
        (5, 1200, "one two"),
        (3_599_999, 3_723_004, "三 ｛＼b1｝ ＜i> →"),
    ]


def test_the_package_imports_without_the_streams_extra():
    check = "import sys, resources.speech; assert not {'ctranslate2', 'av'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
