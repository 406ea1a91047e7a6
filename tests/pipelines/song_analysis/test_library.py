"""Finding songs and words, and a song's stanzas, chorus and subtitle rows."""

import re
import webbrowser
from pathlib import Path

import pysubs2
import pytest

from pipelines.song_analysis import structure
from resources.lyric_files import read_bytes
from tests.support.driver import verses
from tests.support.fakes.model_server import answer, completion


def test_a_word_is_found_across_songs_by_any_form_or_reading(backline):
    backline("song", backline.write(["窓を開けて歌う", "空を見た", "空を見た"], "Dawn.lrc"))
    backline("song", backline.write(["海を見る"], "Dusk.lrc"))

    for typed in ("見る", "見た", "みる", "miru"):
        found = [
            (each["song"], each["number"]) for each in backline.json("vocabulary", typed).items
        ]
        assert found == [("Dusk", 1), ("Dawn", 2)]
    assert "空を見た" in backline("vocabulary", "見る").out
    assert "No song has" in backline("vocabulary", "%").out


def test_show_takes_a_title_and_list_has_a_songs_columns(backline, model):
    names = ("Éte", "Éte again", "Winter night")
    ids = [
        backline.json(
            "song", backline.write(verses(1, n), f"{n}.lrc"), "--from=en", "--to=fr"
        ).item["id"]
        for n in names
    ]

    assert [backline.show(typed)["id"] for typed in ("éTE", "again", "winter")] == ids
    several = backline("show", "te")
    assert (several.code, all(each in several.err for each in ids)) == (2, True)
    assert "No item has the id" in backline("cancel", "Winter night").err
    assert re.search(r"Language +To +Model.*\ben +fr +test-model", backline("list").out, re.DOTALL)


def test_open_opens_the_sheet(backline, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", lambda address: not opened.append(address))

    song = backline.json("song", backline.write(verses(1)), "--open").item
    backline("export", song["id"], "--format=lrc", "--open")
    backline("show", song["id"], "--open")

    assert opened == [Path(song["files"]["html"]).as_uri()] * 3


def test_subtitles_have_the_chosen_rows_in_order_also_after_a_correction(backline):
    song_id = backline.json("song", backline.write(["空を見た", "Oh yeah"]), "--from=ja").item["id"]

    backline("export", song_id, "--rows", "Romanization, translation")
    files = backline.json("correct", song_id, 1, "--translation", "I saw the sky").item["files"]

    assert [cue.plaintext for cue in pysubs2.load(files["srt"])] == [
        "sora o mita\nI saw the sky",
        "Oh yeah",
    ]
    script = pysubs2.load(files["ass"])
    assert [cue.style for cue in script] == ["Translation", "Romanization", "Original"]
    assert script.styles["Romanization"].marginv > script.styles["Translation"].marginv
    assert "[00:05.00]sora o mita\n[00:05.00]I saw" in Path(files["lrc"]).read_text()
    assert "Choose from original" in backline("export", song_id, "--rows", "kana").err


def timed(*rows):
    return "".join(f"[00:{second:02}.00]{text}\n" for second, text in rows)


@pytest.mark.parametrize(
    ("text", "stanzas", "chorus"),
    [
        ("one\ntwo\n\nsing\nalong\n\nthree\nfour\n\nsing\nalong", "11223344", "00110011"),
        ("one\ntwo\n[Chorus]\nsing\nalong\n[Verse]\nthree\nfour\n[Chorus]", "11223344", "00110011"),
        ("one\n\ntwo\n\nthree\n\nfour\n\nfive", "11111", "00000"),
        ("one\ntwo\none\ntwo", "1111", "0000"),
        (timed((1, "one"), (5, "two"), (9, "three"), (25, "four"), (29, "five")), "11122", "00000"),
        (timed((1, "one"), (5, "two"), (8, ""), (10, "three"), (14, "four")), "1122", "0000"),
        (timed(*enumerate(["one", "sing", "along", "two", "sing", "along"])), "122344", "011011"),
    ],
)
def test_stanzas_and_the_chorus_are_found(text, stanzas, chorus):
    lines = read_bytes(text.encode(), "song").lines

    in_chorus = structure.chorus(lines)

    assert "".join(str(int(each)) for each in in_chorus) == chorus
    assert "".join(map(str, structure.stanzas(lines, in_chorus))) == stanzas


def test_the_sheet_marks_the_chorus_and_gives_key_words_their_readings(backline, model):
    keys = [{"word": word, "meaning": "m", "why": "w"} for word in ("見る", "朝の光", "いつも")]
    model.script = lambda r: None if r.line else completion(answer(r, key_words=keys))
    chorus = ["朝の光の中で", "いつも歌う"]

    song = backline.json("song", backline.write(["空を見た", *chorus, "海へ行く", *chorus])).item

    readings = [key["reading"] for key in song["summary"]["key_words"]]
    assert readings == ["みる", "あさのひかり", None]
    sheet = Path(song["files"]["html"]).read_text()
    assert (sheet.count(">Chorus<"), sheet.count(" stanza"), "あさのひかり</span>" in sheet) == (
        2,
        3,
        True,
    )
