"""TTML, QRC, KRC, LRCX and LRCLIB's JSON, and the times of single words in every format."""

import base64
import json
from itertools import accumulate
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resources.errors import Refused
from resources.lyric_files import read_bytes

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def read(text):
    return read_bytes(text.encode(), "song")


def words_of(line):
    return [(line.text[word.start : word.end], word.start_ms) for word in line.word_times]


def clock(ms):
    return f"{ms // 60_000:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"


def rows(song, line, word):
    """Write a song of (start, [(word, start)]) with one pattern for lines and one for words."""
    return "\n".join(
        line(start, "".join(word(text, at, start) for text, at in words)) for start, words in song
    )


def enhanced_lrc(song):
    return rows(song, lambda s, t: f"[{clock(s)}]{t}", lambda t, at, _: f"<{clock(at)}>{t}")


def krc(song):
    return rows(song, lambda s, t: f"[{s},2000]{t}", lambda t, at, s: f"<{at - s},100,0>{t}")


def yrc(song):
    return rows(song, lambda s, t: f"[{s},2000]{t}", lambda t, at, _: f"({at},100,0){t}")


def qrc(song):
    text = rows(song, lambda s, t: f"[{s},2000]{t}", lambda t, at, _: f"{escape(t)}({at},100)")
    return f'<?xml version="1.0"?>\n<QrcInfos><Lyric_1 LyricContent="{text}\n"/></QrcInfos>'


def lrcx(song):
    def both(start, words):
        offsets = accumulate((len(text) for text, _ in words), initial=0)
        marks = (f"<{at - start},{n}>" for (_, at), n in zip(words, offsets, strict=False))
        text = "".join(text for text, _ in words)
        return f"[{clock(start)}]{text}\n[{clock(start)}][tt]{''.join(marks)}"

    return "\n".join(both(*line) for line in song)


def vtt(song):
    return "WEBVTT\n\n" + rows(
        song,
        lambda s, t: f"{clock(s)} --> {clock(s + 2000)}\n{t}\n",
        lambda t, at, _: f"<{clock(at)}><c>{escape(t)}</c>",
    )


def ass(song):
    return "[Script Info]\n[Events]\n" + rows(
        song,
        lambda s, t: f"Dialogue: 0,0:{clock(s)},0:59:00.00,Default,,0,0,0,,{t}",
        lambda t, *_: "{\\kf10}" + t,
    )


def tt(body, head=""):
    names = 'xmlns="http://www.w3.org/ns/ttml" xmlns:ttm="m" xmlns:tts="s" xmlns:itunes="i"'
    return f"<tt {names}><head>{head}</head><body><div>\n{body}</div></body></tt>"


def apple_ttml(song):
    line = lambda s, t: f'<p begin="{clock(s)}" end="{clock(s + 2000)}">{t}</p>'  # noqa: E731
    return tt(rows(song, line, lambda t, at, _: f'<span begin="{at / 1000}">{escape(t)}</span>'))


def standard_ttml(song):
    line = lambda s, t: f'<p begin="{s}ms" dur="2s">{t}</p>'  # noqa: E731
    return tt(rows(song, line, lambda t, at, s: f'<span begin="{at - s}ms">{escape(t)}</span>'))


def lrclib(song):
    return json.dumps({"id": 1, "plainLyrics": "untimed", "syncedLyrics": enhanced_lrc(song)})


FORMS = [enhanced_lrc, krc, yrc, qrc, lrcx, vtt, ass, apple_ttml, standard_ttml, lrclib]
WORDS = st.lists(
    st.sampled_from(["夢", "ひかり", "사랑 ", "R&B ", '"oh" ', "don't ", "(yeah) "]),
    min_size=2,
    max_size=6,
)


@st.composite
def songs(draw):
    ticks = sorted(draw(st.sets(st.integers(0, 1000), min_size=2, max_size=4)))
    return [
        (3000 * tick, [(word, 3000 * tick + 100 * n) for n, word in enumerate(draw(WORDS))])
        for tick in ticks
    ]


@seeded
@given(songs(), st.sampled_from(FORMS))
def test_lines_and_word_times_read_back_from_every_format(song, form):
    lyrics = read(form(song))
    assert [(line.start_ms, line.text, words_of(line)) for line in lyrics.lines] == [
        (start, "".join(t for t, _ in words).strip(), [(t.strip(), at) for t, at in words])
        for start, words in song
    ]
    # The previous release must be able to read what is stored.
    assert lyrics.format in ("lrc", "srt", "vtt", "ass", "text")


DAMAGE = ['"', "<", "</p>", "\n", "&#0;", "\\ud83d", "[tt]", "[fu]<あ,0,9>", "[bg:", "]", "9" * 30]


@settings(seeded, max_examples=400)
@given(songs(), st.sampled_from(FORMS), st.data())
def test_a_damaged_file_gives_storable_lyrics_or_a_one_line_refusal(song, form, data):
    text = form(song)
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
        text = text[:at] + data.draw(st.sampled_from(["", *DAMAGE])) + text[at + cut :]
    try:
        lyrics = read(text)
    except Refused as refusal:
        assert len(str(refusal).splitlines()) == 1
        return
    assert lyrics.model_validate_json(lyrics.model_dump_json()) == lyrics
    for line in lyrics.lines:
        assert all(0 <= word.start < word.end <= len(line.text) for word in line.word_times)


def test_word_times_follow_the_offset_a_repeat_and_a_reading():
    lyrics = read("[offset:500]\n[00:10.00][00:20.00]<00:10.00>本気(マジ)<00:11.00>で")
    assert [words_of(line) for line in lyrics.lines] == [
        [("本気", 9500), ("で", 10500)],
        [("本気", 19500), ("で", 20500)],
    ]


def test_background_vocals_are_set_aside():
    lyrics = read(
        "[00:10.00]v1:<00:10.00>I open<00:12.00>\n[bg: <00:11.50>open <00:12.00>wide<00:12.50>]\n"
        "[00:15.00]In the light [bg:(so bright)]\n[00:16.00][bg:ooh]"
    )
    assert [(line.text, line.end_ms) for line in lyrics.lines] == [
        *(("I open", 12000), ("In the light", None))
    ]
    aside = [part.text for part in lyrics.set_aside if part.reason == "background vocal"]
    assert aside == ["open wide", "(so bright)", "ooh"]


def test_lrcx_attachments_join_their_line():
    parts = [
        "窓を開けて",
        "[tr:zh-Hans]打开窗户",
        "[tt]<0,0><200,2><900>",
        "[fu]<まど,0,1><あ,2,3>",
    ]
    (line,) = read("\n".join(f"[00:10.000]{part}" for part in parts)).lines
    assert (line.text, line.translation) == ("窓を開けて", "打开窗户")
    assert [(each.start, each.reading) for each in line.readings] == [(0, "まど"), (2, "あ")]
    assert words_of(line) == [("窓を", 10000), ("開けて", 10200)]


def test_the_language_tag_of_krc_gives_translation_and_romanization():
    content = [
        {"type": 0, "lyricContent": [["shi"], ["yu me ", "wa"]]},
        {"type": 1, "lyricContent": [[" "], ["梦啊"]]},
    ]
    tag = base64.b64encode(json.dumps({"content": content}).encode()).decode()
    (line,) = read(f"[language:{tag}]\n[0,9]<0,9,0>作詞：某人\n[900,9]<0,5,0>夢<5,4,0>は").lines
    assert (line.text, line.romanization, line.translation) == ("夢は", "yu me wa", "梦啊")


def test_ttml_gives_translations_ruby_and_a_title_even_when_indented():
    body = """
    <p begin="00:00:10.000" end="00:00:12.000" itunes:key="L1">
      <span tts:ruby="container">
        <span tts:ruby="base">窓</span><span tts:ruby="text">まど</span>
      </span>
      <span>を開けて</span>
      <span ttm:role="x-bg"><span begin="11.0">(ラララ)</span></span>
      <span ttm:role="x-roman">mado wo akete</span>
    </p>
    <p begin="13s">朝の光<br/>の中で<span ttm:role="x-translation">At dawn</span></p>
    <p begin="soon">君を</p>"""
    head = '<ttm:title>朝</ttm:title><translation><text for="L1">Open it</text></translation>'
    lyrics = read(tt(body, head))
    assert [(line.text, line.translation, line.romanization) for line in lyrics.lines] == [
        ("窓を開けて", "Open it", "mado wo akete"),
        ("朝の光\nの中で", "At dawn", None),
    ]
    assert (lyrics.title, lyrics.lines[0].readings[0].reading) == ("朝", "まど")
    assert [(part.line_number, part.text) for part in lyrics.set_aside] == [
        *((3, "(ラララ)"), (12, "君を"))
    ]


def test_of_lrclibs_search_results_the_first_with_times_is_read_with_a_warning():
    found = [{"plainLyrics": "la"}, {"artistName": "Anon", "syncedLyrics": "[00:01.00] How sweet"}]
    lyrics = read(json.dumps(found))
    assert (lyrics.artist, lyrics.lines[0].text) == ("Anon", "How sweet")
    assert "number 2" in lyrics.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"instrumental": true, "plainLyrics": null, "syncedLyrics": null}', "instrumental"),
        ('{"syncedLyrics": "[00:01.00]la', "damaged JSON"),
        ('{"name": "a package"}', "JSON other than LRCLIB's"),
        ("<tt ><body><p>la</body></tt>", "damaged TTML.*line 1"),
        (tt("<p>" + "<span>" * 5000 + "</span>" * 5000 + "</p>"), "nested too deeply"),
        ("9A3F01BC" * 400, "encrypted QRC"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_without_readable_lyrics_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refused, match=cause):
        read(text)
