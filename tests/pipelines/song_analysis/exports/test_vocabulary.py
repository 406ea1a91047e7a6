import codecs
import csv
import io

import pandas as pd
import pytest

from pipelines.song_analysis.exports.vocabulary import COLUMNS, across, to_csv, vocabulary
from tests.pipelines.song_analysis.exports.songs import furusato, line_of, song, word


def frame_of(analysed):
    return pd.DataFrame(vocabulary(analysed), columns=COLUMNS)


def table(*words, columns):
    return frame_of(song(line_of(*words)))[columns].to_numpy().tolist()


def test_each_real_word_is_listed_once_with_its_count_and_a_line():
    frame = frame_of(furusato())
    assert frame["word"].tolist() == ["兎", "追う", "山", "忘れる", "がたし", "故郷"]
    assert frame.iloc[-1].to_dict() == {
        "word": "故郷",
        "reading": "ふるさと",
        "romanization": "furusato",
        "pos": "noun",
        "meaning": "home village",
        "count": 2,
        "line": "忘れがたき故郷",
        "translation": "The home I cannot forget",
        "sung_form": "",
        "sung_meaning": "",
        "function_word": False,
        "reading_status": "",
    }


@pytest.mark.parametrize(
    ("surface", "reading", "base", "expected"),
    [
        ("追い", "おい", "追う", ["おう", "ou"]),
        ("見", "み", "見る", ["みる", "miru"]),
        ("思い出し", "おもいだし", "思い出す", ["おもいだす", "omoidasu"]),
        ("行っ", "おこなっ", "行う", ["おこなう", "okonau"]),
        ("し", "し", "する", ["する", "suru"]),
        ("来", "こ", "来る", ["くる", "kuru"]),
        ("出来", "でき", "出来る", ["できる", "dekiru"]),
        ("やって来", "やってき", "やって来る", ["", ""]),
        ("逢い", "あい", "会う", ["", ""]),
        ("갔다", "gatda", "가다", ["gada", "gada"]),
        ("还给", "huán gěi", "还", ["huán", "huán"]),
        ("睡不着觉", "shuì bu zháo jiào", "睡觉", ["shuì jiào", "shuìjiào"]),
        ("等緊", "dang2 gan2", "等", ["dang2", "dang2"]),
        ("俩", "liǎ", "两", ["", ""]),
    ],
)
def test_a_dictionary_form_never_has_the_reading_of_another_form(surface, reading, base, expected):
    sung = word(surface, reading, "sung", base=base)
    assert table(sung, columns=["reading", "romanization"]) == [expected]


def test_forms_of_one_word_are_one_row_with_the_dictionary_forms_meaning():
    words = word("갔다", "gatda", meaning="went", base="가다"), word("가다", "gada", meaning="go")
    rows = table(
        *words, columns=["word", "reading", "meaning", "count", "sung_form", "sung_meaning"]
    )
    assert rows == [["가다", "gada", "go", 2, "갔다", "went"]]


def test_one_spelling_with_two_readings_is_two_rows():
    rows = table(word("还", "hái"), word("还", "huán"), columns=["word", "reading"])
    assert rows == [["还", "hái"], ["还", "huán"]]


def test_a_capital_at_the_start_of_a_line_is_not_another_word():
    words = word("Grace"), word(" "), word("grace"), word(" "), word("I")
    assert table(*words, columns=["word", "count"]) == [["grace", 2], ["I", 1]]


def test_a_library_counts_each_word_over_its_songs():
    hill = word("山", "やま")
    library = [
        song(line_of(hill, hill), id="a", title="Hills"),
        furusato(),
        song(line_of(word("山", "shān")), id="b", language="zh"),
    ]
    frame = across(iter(library))
    assert frame.iloc[0].to_dict() == {
        "language": "ja",
        "word": "山",
        "reading": "やま",
        "pos": "noun",
        "meaning": "mountain",
        "count": 3,
        "song_count": 2,
        "songs": "Hills; 故郷",
        "function_word": False,
    }
    assert frame["count"].tolist() == [3, 2, 2, 2, 1, 1, 1]


def test_an_empty_library_is_a_table_with_only_its_header():
    header = "language,word,reading,pos,meaning,count,song_count,songs,function_word\r\n"
    assert to_csv(across([]).columns, [], ["A credit"]) == codecs.BOM_UTF8 + header.encode()


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-ing", "@SUM(A1)", "\t=1", "\r=1"])
def test_a_cell_that_a_spreadsheet_would_compute_stays_text(cell):
    content = to_csv(["word", "line", "count"], [[cell, 'a,"b"\nc', -1]])
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    assert rows[1:] == [[f"'{cell}", 'a,"b"\nc', "-1"]]
