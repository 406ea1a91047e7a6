"""Which language a song is in, and which of a cue's rows are sung."""

import pytest

from resources.lyric_files import read_bytes

JA = ["兎追いしかの山", "小鮒釣りしかの川", "夢は今もめぐりて", "故郷"]
ROMAJI = [
    "usagi oishi ka no yama",
    "kobuna tsurishi ka no kawa",
    "yume wa ima mo megurite",
    "furusato",
]
ZH = ["好一朵美丽的茉莉花", "芬芳美丽满枝桠", "又香又白人人夸", "让我来将你摘下"]
PINYIN = [
    "hǎo yī duǒ měilì de mòlìhuā",
    "fēnfāng měilì mǎn zhīyā",
    "you xiang you bai ren ren kua",
    "rang4 wo3 lai2 jiang1 ni3 zhai1 xia4",
]
KO = [
    "아리랑 아리랑 아라리요",
    "아리랑 고개로 넘어간다",
    "나를 버리고 가시는 님은",
    "십리도 못 가서 발병난다",
]
ROMAJA = [
    "arirang arirang arariyo",
    "arirang gogaero neomeoganda",
    "nareul beorigo gasineun nimeun",
    "simnido mot gaseo balbyeongnanda",
]
EN = [
    "Amazing grace, how sweet the sound",
    "That saved a wretch like me",
    "I once was lost, but now am found",
    "Was blind, but now I see",
]
ES = [
    "De la Sierra Morena",
    "Cielito lindo, vienen bajando",
    "Un par de ojitos negros",
    "Canta y no llores, corazón",
]


def lrc(cues):
    return "\n".join(f"[00:{n:02}.00]{row}" for n, rows in enumerate(cues) for row in rows)


def srt(cues):
    times = "{0}\n00:00:{0:02},000 --> 00:00:{0:02},900\n"
    return "\n\n".join(times.format(n) + "\n".join(rows) for n, rows in enumerate(cues, 1))


def srt_pairs(cues):
    times = "00:00:{0:02},000 --> 00:00:{0:02},900\n"
    return "\n\n".join(times.format(n) + row for n, rows in enumerate(cues) for row in rows)


def next_row(cues):
    return "\n".join(f"[00:{n:02}.00]" + "\n".join(rows) for n, rows in enumerate(cues))


def barred(cues):
    return lrc([[" | ".join(rows)] for rows in cues])


def ass(cues):
    return "\n".join(
        f"Dialogue: 0,0:00:{n:02}.00,0:00:{n:02}.90,{style},,0,0,0,,{row}"
        for n, rows in enumerate(cues)
        for style, row in zip(("Original", "Translation"), rows, strict=False)
    )


def columns(*lists):
    return list(zip(*lists, strict=True))


def read(text, **flags):
    return read_bytes(text.encode(), "song", **flags)


def pairs(lyrics):
    return [(line.text, line.translation) for line in lyrics.lines]


@pytest.mark.parametrize(
    ("rows", "language"),
    [
        ([*JA[:2], *EN, *EN], "ja"),
        ([*KO[:2], *EN, *EN], "ko"),
        ([*ZH[:3], "我の茉莉花"], "zh"),
        (["桜", "故郷"], "ja"),
        ([*EN, *EN, *EN, "さよなら"], "en"),
        (ES, "es"),
        (["Во поле берёза стояла", "Во поле кудрявая стояла"], "ru"),
        (["123"], "und"),
    ],
)
def test_the_language_is_decided_for_the_whole_song(rows, language):
    assert read("\n".join(rows)).language == language


@pytest.mark.parametrize("form", [lrc, srt, srt_pairs, next_row, barred, ass])
@pytest.mark.parametrize(
    ("language", "sung", "translated"),
    [
        ("ja", JA, ZH),
        ("ja", JA, EN),
        ("ja", JA, ES),
        ("ja", [*JA, "Oh my darling", "Oh yeah"], [*EN, "Oh my dear", "Oh yeah"]),
        ("ko", [*KO, "Oh yeah"], [*ZH, "Oh yeah"]),
        ("ko", KO, EN),
        ("zh", ZH, EN),
        ("en", EN, ZH),
        ("es", ES, EN),
        ("en", EN, ES),
    ],
)
def test_a_translation_is_told_from_its_line(form, language, sung, translated):
    lyrics = read(form(columns(sung, translated)))
    assert pairs(lyrics) == columns(sung, translated)
    assert (lyrics.language, lyrics.warnings) == (language, ())


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 0, 1)])
@pytest.mark.parametrize("layers", [(JA, ROMAJI, EN), (ZH, PINYIN, EN), (KO, ROMAJA, EN)])
def test_a_romanisation_is_told_from_a_translation_in_any_order(order, layers):
    lyrics = read(lrc(columns(*(layers[index] for index in order))))
    found = [(line.text, line.romanization, line.translation) for line in lyrics.lines]
    assert found == columns(*layers)


def test_a_doubtful_order_names_the_flag_that_settles_it():
    song = lrc(columns(ZH, JA))
    assert "--from ja" in read(song).warnings[0]
    assert pairs(read(song, language="ja")) == columns(JA, ZH)
    assert pairs(read(song, language="zh")) == columns(ZH, JA)
    assert read(song, language="zh").warnings == ()


@pytest.mark.parametrize("rows", [JA, EN, [KO[0], EN[0], EN[1], KO[1]]])
def test_a_duet_keeps_both_lines(rows):
    lyrics = read(lrc([rows[:2], rows[2:3], rows[3:]]))
    assert pairs(lyrics) == [(row, None) for row in rows]


def test_a_translated_duet_gives_each_line_its_own_translation():
    cues = [(JA[0], ZH[0], JA[1], ZH[1]), (JA[2], ZH[2])]
    assert pairs(read(lrc(cues))) == columns(JA[:3], ZH[:3])


def test_rows_of_one_language_in_a_cue_stay_one_line():
    assert pairs(read(srt([EN[:2], EN[2:]]))) == [("\n".join(r), None) for r in (EN[:2], EN[2:])]
    lyrics = read(srt([(*JA[:2], *EN[:2]), (JA[2], EN[2])]))
    assert pairs(lyrics)[0] == ("\n".join(JA[:2]), "\n".join(EN[:2]))


def test_a_korean_song_whose_cues_end_in_english_is_not_taken_for_a_translated_one():
    cues = [(KO[0], EN[0]), KO[1:3], (KO[3], EN[1]), EN[2:], (EN[0], KO[0]), (KO[1], KO[0])]
    assert pairs(read(srt(cues))) == [("\n".join(rows), None) for rows in cues]


def test_a_translation_stamped_with_the_next_lines_time_goes_to_its_own_line():
    cues = [JA[:1], *columns(ZH[:3], JA[1:]), ZH[3:]]
    assert pairs(read(lrc(cues))) == columns(JA, ZH)


def test_plain_rows_that_alternate_are_paired_with_a_warning():
    lyrics = read("\n".join(row for pair in columns(JA, EN) for row in pair))
    assert pairs(lyrics) == columns(JA, EN)
    assert "--from" in lyrics.warnings[0]


@pytest.mark.parametrize("form", [lrc, ass])
def test_a_song_with_one_line_translated_keeps_that_translation(form):
    lyrics = read(form([(JA[0], EN[0]), JA[1:2], JA[2:3]]))
    assert pairs(lyrics) == [(JA[0], EN[0]), (JA[1], None), (JA[2], None)]


@pytest.mark.parametrize(
    ("rows", "language"),
    [
        ("我哋今晚唔返屋企 你喺邊度等緊我 佢嘅笑容好靚 冇咗你點算好", "yue"),
        ("我哋今晚唔返屋企 月光照着长街 你喺边度等紧我 风吹过的夜", "yue"),
        ("你在我的梦里 他说唔该 我们不再见 那是冇问题 这一夜的风", "zh"),
        ("唔 唔 唔 我的爱 唔唔唔啊", "zh"),
        ("床前明月光 疑是地上霜", "zh"),
    ],
)
def test_only_written_cantonese_is_detected_as_cantonese(rows, language):
    assert read_bytes("\n".join(rows.split()).encode(), "song.txt").language == language
