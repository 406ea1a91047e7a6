"""Each format's own ways of writing times, markup and things that are not sung."""

import pytest

from resources.lyric_files import read_bytes

ASS_HEAD = """[Script Info]
Title: Grace
[V4+ Styles]
Format: Name, Fontname
Style: Default,Arial
[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def read(text):
    return read_bytes(text.encode(), "song")


def texts(text):
    return [line.text for line in read(text).lines]


def timed(text):
    return [(line.start_ms, line.end_ms, line.text) for line in read(text).lines]


def reasons(text):
    return [(part.line_number, part.reason) for part in read(text).set_aside]


def test_an_empty_stamp_ends_the_line_before_it():
    song = "[00:01.00]夢は\n[00:02.00]\n[00:03.00]今も\n[00:03.00]"
    assert timed(song) == [(1000, 2000, "夢は"), (3000, None, "今も")]


@pytest.mark.parametrize(("offset", "start"), [("+1500", 0), (" -500 ", 1500), ("250ms", 750)])
def test_an_offset_applies_from_anywhere_and_stops_at_zero(offset, start):
    assert timed(f"[00:01.00]夢は\n[OFFSET:{offset}]") == [(start, None, "夢は")]


@pytest.mark.parametrize(
    "row",
    [
        "[01:02.50]夢は今も",
        "[00:01:02.500]夢は今も",
        "[01:02,5]夢は今も",
        "［01：02.50］夢は今も",
        "[ti:故郷][01:02.50]夢は今も",
        "[62500,900](62500,400,0)夢は(62900,500,0)今も",
        "[01:02.50]<01:02.50>夢は<01:03.00>今も",
    ],
)
def test_every_spelling_of_a_stamp_gives_the_same_line(row):
    assert [(start, text) for start, _, text in timed(row)] == [(62_500, "夢は今も")]


def test_a_broken_stamp_is_listed_and_warned_of():
    song = "[00:01.00]夢は\n[00:0x.00]今も\n[00:03.00]めぐりて"
    assert reasons(song) == [(2, "broken time stamp")]
    assert "broken times" in read(song).warnings[0]


def test_a_half_timed_file_keeps_its_untimed_lines():
    lyrics = read("[00:01.00]あの\n[00:02.00]その\nこの\nどの\nもの")
    assert [line.start_ms for line in lyrics.lines] == [1000, 2000, None, None, None]
    assert "no time stamp" in lyrics.warnings[0]


def test_title_and_artist_come_from_tags_or_credits_or_not_at_all():
    assert read("[ti: 故郷 [Live]]\n[00:01.00]夢は").title == "故郷 [Live]"
    assert read("歌手：佚名\n夢は").artist == "佚名"
    assert read("[ti:]\n[00:01.00]夢は").title is None


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("作词 : 佚名", "credit"),
        ("作詞・作曲：岡野貞一", "credit"),
        ("混音工程师 Mixing Engineer：某人", "credit"),
        ("Lyrics by John Newton", "credit"),
        ("작사: 미상", "credit"),
        ("[Pre-Chorus 2: Both]", "section header"),
        ("(間奏)", "section header"),
        ("Verse 2:", "section header"),
        ("【初音】", "singer mark"),
        ("♪ ♪", "no words"),
        ("www.example.com", "notice"),
    ],
)
@pytest.mark.parametrize("stamp", ["", "[00:0{}.00]"])
def test_what_is_not_sung_is_set_aside_with_its_reason(row, reason, stamp):
    song = f"{stamp.format(1)}{row}\n{stamp.format(2)}夢は今も"
    assert texts(song) == ["夢は今も"]
    assert reasons(song) == [(1, reason)]


@pytest.mark.parametrize(
    "row",
    [
        "She said: stay with me",
        "Music: my only friend",
        "Written by the hand of fate",
        "他说：我爱你",
        "Hold on (yeah)",
        "[whispered] goodnight",
        "Bridge over the water",
        "Solo",
        "It is 3:45 and I <3 you",
        "<script>alert(1)</script>",
        "salt | pepper & thyme; R&B",
        "愛してる(ずっと)",
        "好きだよ(そうだよ)",
        "夢(ラララ)",
        "【好一朵美丽的茉莉花】",
        "1999",
    ],
)
@pytest.mark.parametrize("stamp", ["", "[00:01.00]"])
def test_a_lyric_that_only_looks_like_a_mark_stays(row, stamp):
    assert texts(stamp + row) == [row]


def test_a_singer_mark_leaves_the_line_it_opens():
    song = "[00:01.00]男：好一朵\n[00:02.00]【合】茉莉花"
    assert texts(song) == ["好一朵", "茉莉花"]
    assert reasons(song) == [(1, "singer mark"), (2, "singer mark")]


@pytest.mark.parametrize(
    ("song", "sung"),
    [
        ("あ (x3)\nい ×2", "あああいい"),
        ("あ\nい\n(x2)\n\nう", "あいあいう"),
        ("[Chorus x2]\nあ\nい\n\n[Verse]\nう", "あいあいう"),
        ("[Chorus]\nあ\n\n[Verse]\nい\n\n[Chorus]", "あいあ"),
        ("Chorus:\nあ\n\nい\n\n(Repeat chorus)\n\nう", "あいあう"),
    ],
)
def test_repeats_are_written_out(song, sung):
    assert "".join(texts(song)) == sung


@pytest.mark.parametrize(
    ("row", "text", "readings"),
    [
        ("本気(マジ)で恋（こい）", "本気で恋", [("本気", "マジ"), ("恋", "こい")]),
        ("毎日故郷(ふるさと)へ", "毎日故郷へ", [("故郷", "ふるさと")]),
        ("今本気(マジ)で", "今本気で", [("本気", "マジ")]),
        ("この想い(おもい)", "この想い", [("想い", "おもい")]),
        ("青き｜地球《ほし》", "青き地球", [("地球", "ほし")]),
        ("【合】<i><ruby>故郷<rt>ふるさと</rt></ruby></i>へ", "故郷へ", [("故郷", "ふるさと")]),
    ],
)
def test_a_written_reading_leaves_the_text_and_points_at_its_word(row, text, readings):
    (line,) = read(f"WEBVTT\n\n00:01.000 --> 00:02.000\n{row}").lines
    assert line.text == text
    assert [(text[r.start : r.end], r.reading) for r in line.readings] == readings


@pytest.mark.parametrize("line_end", ["\n", "\n\n"])
def test_srt_is_read_without_blank_rows_or_with_too_many(line_end):
    rows = ["1", "0:00:01,0 --> 0:00:02,0", "♪ 夢は ♪", "2", "00:00:03.000-->00:00:04.000", "1999"]
    assert timed(line_end.join(rows)) == [(1000, 2000, "夢は"), (3000, 4000, "1999")]


def test_a_broken_cue_is_listed_with_its_words():
    lyrics = read("1\n00:00:01,000 --> 00:00:02,000\n夢は\n\n2\n00:00:03,000 --> soon\n今も")
    (part,) = lyrics.set_aside
    assert (part.line_number, part.reason) == (5, "cue with broken times")
    assert part.text.endswith("今も")


def test_ass_gives_words_without_tags_drawings_comments_or_effect_copies():
    song = ASS_HEAD + "\n".join(
        [
            r"Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\k20}夢は,{\k30}今も\Nめぐりて",
            r"Dialogue: 1,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\blur3}夢は,今も\Nめぐりて",
            r"Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{\p1}m 0 0 l 9 9{\p0}",
            "Comment: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,check this",
            "Dialogue: 0,soon",
        ]
    )
    assert timed(song) == [(1000, 2500, "夢は,今も\nめぐりて")]
    assert [number for number, _ in reasons(song)] == [9, 10, 11, 12]
    assert read(song).title == "Grace"


def test_text_is_made_safe_to_store_and_print():
    lyrics = read("\x1b[31mか\u3099ら\x00す\u202e\x07よ\x1b[0m")
    assert lyrics.lines[0].text == "がらすよ"
    assert "Control characters" in lyrics.warnings[0]


def test_a_heading_and_an_unknown_role_among_the_credits_are_set_aside():
    rows = ["茉莉花 - 佚名", "作词：佚名", "唢呐：某人", "混音：某人", "他说：好一朵"]
    song = "\n".join(f"[00:0{second}.00]{row}" for second, row in enumerate(rows))
    assert texts(song) == ["他说：好一朵"]
    assert reasons(song) == [(1, "title and artist"), (2, "credit"), (3, "credit"), (4, "credit")]


def test_ass_with_a_damaged_format_row_is_read_in_the_usual_order():
    event = "Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,夢は"
    assert timed(ASS_HEAD.replace("Text", "Texte") + event) == [(1000, 2000, "夢は")]


def test_an_unstamped_row_after_a_gap_does_not_borrow_the_time_above():
    song = "[00:01.00]あの\n[00:02.00]その\n\nこの"
    assert [start for start, _, _ in timed(song)] == [1000, 2000, None]


def test_ruby_over_nothing_leaves_no_marks_in_the_text():
    assert texts("WEBVTT\n\n00:01.000 --> 00:02.000\n<rt>ゆめ<br>夢は") == ["夢は"]
