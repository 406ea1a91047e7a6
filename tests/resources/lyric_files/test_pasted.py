"""Rows and pages that hold more than the sung words: columns, blocks, ruby and titles."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resources.lyric_files import read_bytes

JA = ["窓を開けて歌う", "朝の光の中で", "君を待っている", "風が名前を呼ぶ"]
ZH = ["打开窗户歌唱", "在清晨的阳光里", "我在等着你", "风呼唤着名字"]
KO = ["창문을 열고 노래해", "아침 햇살 속에서", "너를 기다리고 있어", "바람이 이름을 불러"]
EN = [
    "I open the window and sing",
    "In the light of the morning",
    "I am waiting here for you",
    "The wind is calling my name",
]
ES = [
    "Abro la ventana y canto",
    "En la luz de la mañana",
    "Te estoy esperando aquí",
    "El viento dice mi nombre",
]
ROMAJI = ["mado wo akete utau", "asa no hikari no naka de", "kimi wo matte iru", "kaze ga yobu"]


def read(rows, **options):
    return read_bytes("\n".join(rows).encode(), "song", **options)


def stamped(rows):
    return [f"[00:{10 + 5 * index}.00]{row}" for index, row in enumerate(rows)]


def cued(rows):
    return [f"{n}\n00:00:1{n},000 --> 00:00:1{n},900\n{row}\n" for n, row in enumerate(rows)]


def joined(separator, *columns):
    return [separator.join(cells) for cells in zip(*columns, strict=True)]


def column(lyrics, name="text"):
    return [getattr(line, name) for line in lyrics.lines]


@settings(derandomize=True, deadline=None, database=None, max_examples=120)
@given(
    st.sampled_from([(JA, ZH), (JA, EN), (KO, EN), (KO, ZH), (ZH, EN), (EN, ZH), (ES, EN)]),
    st.sampled_from(["\u2009", " \u2009", "  ", "     ", "\t", "\t\t", "|", "｜", "| ", "　　"]),
    st.sampled_from([list, stamped, cued]),
    st.permutations(range(4)),
)
def test_a_line_and_its_translation_in_one_row_come_apart(pair, separator, form, order):
    sung, translated = ([rows[index] for index in order] for rows in pair)
    lyrics = read(form(joined(separator, sung, translated)))
    assert (column(lyrics), column(lyrics, "translation")) == (sung, translated)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_three_columns_below_a_header_are_told_apart_in_any_order(order):
    columns = [["Japanese", *JA], ["Romaji", *ROMAJI], ["English", *EN]]
    lyrics = read(joined("\t", *(columns[index] for index in order)))
    assert (column(lyrics), column(lyrics, "romanization")) == (JA, ROMAJI)
    assert column(lyrics, "translation") == EN


def test_gaps_inside_a_line_and_its_translation_stay():
    lyrics = read(
        [*joined("  ", JA, ZH), "夢の  世界  梦的  世界", "窓を  開けて", "Oh yeah  哦耶"]
    )
    assert column(lyrics)[4:] == ["夢の 世界", "窓を 開けて", "Oh yeah"]
    assert column(lyrics, "translation")[4:] == ["梦的 世界", None, "哦耶"]


MIXED = {
    "short phrases": joined("  ", JA, ["oh baby", "shining", "for you", "my name"]),
    "half a line of english": joined(
        "  ", JA, ["Take me higher", "Shining like a star", "On my way tonight", "Never let me go"]
    ),
    "a refrain": joined("  ", KO, ["I will be there for you tonight"] * 4),
    "either order": [*joined("  ", KO[:2], EN[2:]), *joined("  ", EN[:2], KO[2:])],
    "a few rows": [*JA, *joined("  ", JA[:2], EN[2:])],
    "english on both sides": joined("  ", [f"Baby {row}" for row in KO], reversed(EN)),
    "one space": joined(" ", JA, ZH),
    "brackets": [f"{ours} ({theirs})" for ours, theirs in zip(JA, EN, strict=True)],
}


@pytest.mark.parametrize("case", MIXED)
def test_rows_that_may_be_sung_in_two_languages_stay_whole(case):
    lyrics = read(stamped(MIXED[case]))
    assert column(lyrics) == [" ".join(row.split()) for row in MIXED[case]]
    assert any("kept whole" in warning for warning in lyrics.warnings) == (case != "a few rows")


@pytest.mark.parametrize(
    "rows",
    [
        joined("  ", JA, reversed(JA)),
        joined("　", JA, ["永遠", "未来", "約束", "青空"]),
        joined(" ", KO, ["baby", "oh my love", "tonight", "yeah"]),
        ["Où es-tu\u202f?", "Je chante\u202f!", "Que dis-tu\u202f?"],
    ],
)
def test_ordinary_spacing_gives_no_split_and_no_warning(rows):
    lyrics = read(rows)
    assert (len(lyrics.lines), set(column(lyrics, "translation")), lyrics.warnings) == (
        *(len(rows), {None}, ()),
    )


@pytest.mark.parametrize(
    "rows",
    [
        ["Romanized", *ROMAJI, "", "Japanese", *JA, "", "English Translation", *EN],
        ["朝の歌", "[English]", *EN, "[Kanji]", "[Verse 1]", *JA, "[Romaji]", *ROMAJI],
        [*JA, "", "罗马音：", *ROMAJI, "", "翻译：", *EN],
        [
            row
            for half in (slice(2), slice(2, 4))
            for row in ("Lyrics:", *JA[half], "Romaji:", *ROMAJI[half], "English:", *EN[half], "")
        ],
    ],
)
def test_labelled_blocks_are_paired_line_by_line(rows):
    lyrics = read(rows)
    assert (column(lyrics), column(lyrics, "romanization")) == (JA, ROMAJI)
    assert (column(lyrics, "translation"), lyrics.warnings) == (EN, ())


def test_a_block_of_another_length_is_set_aside_and_not_paired_wrongly():
    lyrics = read(["Original", *JA, "Translation", *EN[1:]])
    assert (column(lyrics), set(column(lyrics, "translation"))) == (JA, {None})
    assert "has 3 lines and the lyrics have 4" in lyrics.warnings[0]


def test_verses_that_are_only_labelled_with_languages_are_all_sung():
    lyrics = read(["[Korean]", *KO, "[English]", *EN])
    assert set(KO + EN) <= set(column(lyrics))
    assert "label it `Translation`" in lyrics.warnings[0]


def test_a_sung_word_that_could_be_a_label_is_sung():
    rows = [*EN, "Original", "That is what you are to me", "You will always be the one"]
    assert column(read(rows)) == rows


def test_pasted_ruby_becomes_readings():
    lyrics = read(
        [
            "兎うさぎ追おいしかの山やま",
            "夢ゆめは今いまもめぐりて",
            "光ひかりの中なかで話はなして",
            "この想おもいを明日あした届とどけたい",
            "運命さだめを信しんじて",
            "笑わらい合あう別わかれも止とまる限かぎり",
        ]
    )
    assert column(lyrics)[:4] == [
        *("兎追いしかの山", "夢は今もめぐりて", "光の中で話して", "この想いを明日届けたい")
    ]
    assert [each.reading for each in lyrics.lines[2].readings] == ["ひかり", "なか", "はな"]
    assert lyrics.lines[5].text == "笑い合う別れも止まる限り"
    assert "line 5 of the file" in lyrics.warnings[1]


def test_kana_that_happen_to_read_their_kanji_stay():
    rows = ["野の花がさいている", "歯はいたくない", *JA]
    assert (column(lyrics := read(rows)), lyrics.warnings) == (rows, ())


@pytest.mark.parametrize(
    "head",
    [
        ["[00:00.00]朝 - 某人", "[00:00.00]//", "[00:01.00]词：某人", "[00:01.00]//"],
        ["[00:00.00]Song of the Morning - Anon"],
        ["[00:00.00]朝 - yama"],
        ["[ti:朝]", "[ar:某人]", "[00:01.00]朝", "[00:02.00]某人"],
        ["[ti:朝]", "[00:01.00]朝", "[00:02.00]作詞：某人"],
    ],
)
def test_a_title_row_is_set_aside(head):
    assert column(read([*head, *stamped(JA)])) == JA


@pytest.mark.parametrize(
    "head",
    [
        ["Anon - Morning Song", ""],
        ["Morning Song Lyrics", ""],
        ["3 ContributorsTranslationsEnglish", "朝の歌 Lyrics", "[某人「朝の歌」歌詞]", "[Verse]"],
    ],
)
def test_a_pasted_title_is_set_aside(head):
    assert column(read([*head, *JA])) == JA


@pytest.mark.parametrize("first", ["Hello - is it you", "朝"])
def test_a_first_line_that_only_resembles_a_title_is_sung(first):
    assert column(read(["[ti:朝]", f"[00:00.00]{first}", *stamped(JA)])) == [first, *JA]


@pytest.mark.parametrize("stamp", ["", "[00:01.00]"])
@pytest.mark.parametrize(
    "word", ["君<rt>きみ</rt>", "<rb>君</rb><rp>(</rp><rt>きみ</rt><rp>)</rp>"]
)
def test_ruby_tags_from_a_page_become_readings(stamp, word):
    (line,) = read_bytes(f"{stamp}<ruby>{word}</ruby>を待っている".encode(), "a.txt").lines
    assert line.text == "君を待っている"
    assert [(each.start, each.end, each.reading) for each in line.readings] == [(0, 1, "きみ")]
