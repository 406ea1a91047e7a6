import pytest

from pipelines.song_analysis.known_words import read_known_words
from resources.errors import Refused


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "# My words\n君\n\n言う \n"),
        ("list.txt", "君、言う"),
        ("list.txt", "1. 君 (きみ) - you\n2. 言う: to say, to tell"),
        ("list.txt", "君 you\n言う to say"),
        ("table.csv", 'My list\nlanguage,Word,meaning\nja,君,you\nja,言う,"to say, 山"'),
        ("table.csv", "君;山\n言う;to say"),
        ("notes.txt", "1\t君[きみ]\t山\n2\t 言[い]う[sound:a.mp3]\tto say"),
        (
            "notes.txt",
            "#separator:Pipe\n#deck column:1\nMine|<ruby>君<rt>きみ</rt></ruby>|山\nMine|言う|",
        ),
        ("cards.txt", '"<div class=""word"">君</div><div>山に君</div>"\tyou\n言う&nbsp;\tto say'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_only_the_words_are_read(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding, newline="\r\n")

    assert read_known_words(tmp_path / name) == {"君", "言う"}


def test_a_file_that_is_missing_or_not_text_is_refused_by_name(tmp_path):
    (tmp_path / "deck.apkg").write_bytes(b"PK\x03\x04" + bytes(range(256)))

    for name in ("deck.apkg", "missing.txt"):
        with pytest.raises(Refused, match=name):
            read_known_words(tmp_path / name)
