"""Whatever the line, the file and the model say, the words spell the line."""

from contextlib import suppress

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pipelines.song_analysis.readings.display import line_reading, line_romanization, ruby
from pipelines.song_analysis.readings.lookup import look_up, with_reading
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile
from pipelines.song_analysis.readings.scripts import is_attached
from resources.errors import Refused
from resources.lyric_files.lyrics import WrittenReading

PIECES = [
    *["故郷", "今日", "行った", "食べ", "は", "へ", "っ", "ー", "ん", "ゃ"],
    *["々", "ヶ", "ｶﾞ", "ﾞ", "𠮟", "𪚲"],
    *["音樂", "还", "得", "一", "儿", "〇", "신라", "꽃", "ㅋ", "\u1100\u1161"],
    *["Don’t", "ß", "İ", "㍿"],
    *["3", "１０", "1,000", " ", "\n", "　", "、", "'", "-", "👩‍🎤", "\u3099", "\ufe0f", "\0"],
    *["ふるさと", "マジ", "yīn", "yue4", "r"],
]  # fmt: skip
texts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=10).map("".join)
short = st.lists(st.sampled_from(PIECES), max_size=2).map("".join)
languages = st.sampled_from(["ja", "zh", "ko", "en"])
offsets = st.integers(-1, 12)
written = st.lists(st.builds(WrittenReading, start=offsets, end=offsets, reading=short), max_size=3)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def spelled(words, language):
    """The line as its words and as their ruby spell it, after showing it in every way."""
    line_reading(words, language)
    line_romanization(words, language)
    assert all(word.surface for word in words)
    return {
        "".join(word.surface for word in words),
        "".join(text for word in words for text, _ in ruby(word)),
    }


@seeded
@given(texts, languages, written)
def test_the_dictionarys_words_spell_the_line(text, language, readings):
    assert spelled(look_up(text, language, readings), language) == {text}


@seeded
@given(texts, languages, written, st.data())
def test_reconciled_words_spell_the_line(text, language, readings, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
    slices = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    proposed = [
        ProposedWord(surface=data.draw(st.just(piece) | short), reading=data.draw(short))
        for piece in slices
    ]
    assert spelled(reconcile(text, language, readings, proposed).words, language) == {text}


@seeded
@given(texts, languages, short, st.none() | short)
def test_corrected_words_spell_the_line(text, language, reading, word):
    words = look_up(text, language)
    with suppress(Refused):
        words = with_reading(words, language, reading, word)
    assert spelled(words, language) == {text}


@seeded
@given(texts, languages)
def test_the_dictionarys_own_words_need_no_repair(text, language):
    proposed = [ProposedWord(surface=word.surface) for word in look_up(text, language)]
    # A stray voicing mark, as in 신라ﾞ, is a word to the dictionary but not to `reconcile`.
    assume(not any(is_attached(word.surface[0]) for word in proposed[1:]))
    assert not reconcile(text, language, (), proposed).repaired
