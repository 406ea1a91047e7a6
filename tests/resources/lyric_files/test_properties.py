"""Any song reads back from any form, and no input ends in anything but lyrics or a refusal."""

import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from resources.errors import Refused
from resources.lyric_files import read_bytes

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

SONGS = {
    "ja": (
        "兎追いしかの山/小鮒釣りしかの川/夢は今もめぐりて/忘れがたき故郷",
        ["cp932", "euc_jp", "gbk"],
    ),
    "zh": (
        "好一朵美麗的茉莉花/芬芳美麗滿枝椏/又香又白人人誇/讓我來將你摘下/送給別人家",
        ["big5", "gbk"],
    ),
    "ko": (
        "아라리요/고개로 넘어간다/나를 버리고 가시는 님은/발병난다",
        ["cp949"],
    ),
    "es": (
        "De la Sierra Morena/Cielito lindo, vienen bajando/"
        "Un par de ojitos negros/Canta y no llores, corazón",
        ["cp1252"],
    ),
}
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def clock(ms, pattern):
    minutes, seconds = divmod(ms // 1000, 60)
    return pattern.format(m=minutes, s=seconds, ms=ms % 1000, cs=ms % 1000 // 10)


def lrc(song):
    return [clock(ms, "[{m:02}:{s:02}.{cs:02}]") + text for ms, text in song]


def compact_lrc(song):
    stamps = {}
    for ms, text in reversed(song):
        stamps[text] = stamps.get(text, "") + clock(ms + 300, "[{m}:{s:02}.{ms:03}]")
    return ["[offset:300]", *(times + text for text, times in stamps.items())]


def enhanced_lrc(song):
    return [
        clock(ms, "[{m:02}:{s:02}:{cs:02}]")
        + "".join(clock(ms + n, "<{m:02}:{s:02}.{ms:03}>") + part for n, part in enumerate(text))
        for ms, text in song
    ]


def cues(song, pattern):
    for number, (ms, text) in enumerate(song, 1):
        yield from (str(number), f"{clock(ms, pattern)} --> {clock(ms + 400, pattern)}", text, "")


def srt(song):
    return list(cues(song, "00:{m:02}:{s:02},{ms:03}"))


def vtt(song):
    return ["WEBVTT", "", *cues(song, "{m:02}:{s:02}.{ms:03}")]


def ass(song):
    event = "Dialogue: 0,0:{m:02}:{s:02}.{cs:02},0:59:00.00,Default,,0,0,0,,{{\\b1}}"
    return ["[Script Info]", "[Events]", *(clock(ms, event) + text for ms, text in song)]


def plain(song):
    return ["[Verse 1]", *(text for _, text in song)]


@seeded
@given(
    st.data(),
    st.sampled_from(sorted(SONGS)),
    st.sampled_from([lrc, compact_lrc, enhanced_lrc, srt, vtt, ass, plain]),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", " \n"]),
)
def test_a_song_reads_back_from_any_form_and_encoding(data, language, form, line_end):
    words, legacy = SONGS[language]
    verse = data.draw(st.permutations(words.split("/")))
    texts = verse + data.draw(st.lists(st.sampled_from(verse), max_size=5))
    ticks = data.draw(st.sets(st.integers(0, 300_000), min_size=len(texts), max_size=len(texts)))
    song = list(zip(sorted(10 * tick for tick in ticks), texts, strict=True))
    encoding = data.draw(st.sampled_from(legacy) | st.sampled_from(UNICODE))

    content = line_end.join(form(song)).encode(encoding)
    try:
        lyrics = read_bytes(content, "song")
        messages = lyrics.warnings
    except Refused as refusal:
        messages = [str(refusal)]
    if messages:
        assert encoding in (*legacy, "utf-16-le", "utf-16-be") and "--encoding" in messages[0]
        lyrics = read_bytes(content, "song", encoding=encoding)

    expected = [(None if form is plain else ms, text) for ms, text in song]
    assert [(line.start_ms, line.text) for line in lyrics.lines] == expected
    assert lyrics.language == language


PIECES = [
    *("\n", "\n\n", "[00:01.00]", "[00:02]", "<00:03.00>", "[offset:9999]", "[ti:", "]", "(x2)"),
    *("WEBVTT\n", "\n00:00:01,000 --> 00:00:02,000\n", "<ruby>", "<rt>", "</rt>", "&#0;", "&#27;"),
    *("\nDialogue: 0,0:00:01.00,0:00:02.00,Translation,,0,0,0,,", "\\N", "{\\k1}", '{"t":', " | "),
    *("夢", "(ゆめ)", "la la", "사랑", "【男】", "[Chorus]", "作词：", "\u3099", "か", "\x1b", "1"),
]
near_lyrics = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@settings(seeded, max_examples=400)
@given(st.binary(max_size=200) | near_lyrics.map(str.encode))
def test_any_bytes_give_storable_lyrics_or_a_one_line_refusal(data):
    try:
        lyrics = read_bytes(data, "song")
    except Refused as refusal:
        assert len(str(refusal).splitlines()) == 1
        return
    assert lyrics.model_validate_json(lyrics.model_dump_json()) == lyrics
    for line in lyrics.lines:
        assert line.text.strip()
        assert unicodedata.is_normalized("NFC", line.text)
        assert not {"Cc", "Cs"} & set(map(unicodedata.category, line.text.replace("\n", "")))
        assert (line.start_ms or 0) >= 0
        assert all(0 <= r.start < r.end <= len(line.text) for r in line.readings)
