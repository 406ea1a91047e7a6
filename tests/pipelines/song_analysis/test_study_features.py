"""Readings, consistent terms, corrections, edits and the vocabulary across songs."""

import json
import sqlite3
import zipfile
from collections import Counter
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from backline.definitions import defs
from backline.registry import open_instance
from tests.support.driver import EXAMPLES, verses
from tests.support.fakes.model_server import answer, completion, error, translated


def scripted(model, translations, **summary):
    def script(request):
        if request.line is None:
            return completion(answer(request, **summary))
        return completion(answer(request, translation=translations[request.line]))

    model.script = script


def exported(backline, song_id):
    """The text of every export."""
    formats = [f"--format={name}" for name in ("json", "md", "lrc", "srt", "ass", "html", "csv")]
    files = backline.json("export", song_id, *formats, "--format=anki").item["files"]
    with zipfile.ZipFile(files.pop("anki")) as deck:
        notes = sqlite3.connect(deck.extract("collection.anki2", backline.folder))
    texts = {name: Path(path).read_text() for name, path in files.items()}
    return texts | {"anki": str(notes.execute("SELECT flds FROM notes").fetchall())}


def test_the_model_chooses_among_the_dictionarys_readings_and_the_file_wins(backline, model):
    def script(request):
        readings = {"故郷": "ふるさと", "本気": "ほんき", "山": "ばなな"}
        words = [{"surface": s, "reading": r, "meaning": "m"} for s, r in readings.items()]
        return request.line and completion(answer(request, words=words))

    model.script = script

    song = backline.json(
        "song", backline.write(["忘れがたき故郷", "本気(マジ)で言う", "あの山"])
    ).item

    assert [line["reading"] for line in song["lines"]] == [
        "わすれがたきふるさと",
        "マジでいう",
        "あのやま",
    ]
    offered = next(r.data for r in model.requests if r.line == "忘れがたき故郷")["dictionary"]
    assert {"こきょう", "ふるさと"} <= set(offered["故郷"])


@pytest.mark.parametrize(
    ("lines", "language", "readings"),
    [
        (["我們的音樂很好聽", "把愛還給我"], "zh", ["yīn yuè", "huán gěi"]),
        (["신라의 달밤", "나는 간다"], "ko", ["silla", "ganda"]),
    ],
)
def test_hard_readings_are_right_without_a_model(backline, lines, language, readings):
    song = backline.json("song", backline.write(lines)).item

    assert song["language"] == language
    for line, reading in zip(song["lines"], readings, strict=True):
        assert reading in line["reading"]


def test_words_that_do_not_make_up_the_line_are_repaired_at_no_cost(backline, model):
    words = [{"surface": "moon", "meaning": "night light"}, {"surface": "invented"}]
    model.script = lambda request: request.line and completion(answer(request, words=words))

    (line,) = backline.json("song", backline.write(["Oh, the moon is high"])).item["lines"]

    assert "".join(word["surface"] for word in line["words"]) == "Oh, the moon is high"
    assert [word["meaning"] for word in line["words"] if word["meaning"]] == ["night light"]
    assert (len(line["warnings"]), len(model.requests)) == (1, 2)


def test_a_name_that_lines_translate_differently_is_unified(backline, model):
    translations = {
        "山は青き故郷": "Green hills of my hometown",
        "水は清き故郷": "Hometown of clear water",
        "忘れがたき故郷": "I miss my old home",
        "町を出た日": "The day I left my hometown",
    }
    terms = [
        {"term": "故郷", "use": "old home", "instead_of": ["hometown", "home"]},
        {"term": "町", "use": "city", "instead_of": ["day"]},
    ]
    scripted(model, translations, terms=terms)

    song = backline.json("song", backline.write(list(translations))).item

    assert [line["translation"] for line in song["lines"]] == [
        "Green hills of my old home",
        "Old home of clear water",
        "I miss my old home",
        "The day I left my hometown",
    ]


def test_a_glossary_fixes_terms_and_a_reply_that_ignores_it_is_repaired(backline, model):
    glossary = backline.folder / "terms.csv"
    glossary.write_text("Term;Translation\r\n故郷;Furusato\r\n海;sea\r\n", encoding="utf-8-sig")

    def script(request):
        obeys = request.is_repair and request.line == "山は青き故郷"
        return completion(answer(request, translation="My Furusato" if obeys else "My town"))

    model.script = script
    path = backline.write(["山は青き故郷", "水は清き故郷", "夢は今も"])

    song = backline.json("song", path, "--glossary", glossary).item

    assert [line["translation"] for line in song["lines"]] == ["My Furusato", "My town", "My town"]
    assert ["glossary" in str(line["warnings"]) for line in song["lines"]] == [False, True, False]
    assert {r.line: r.data.get("glossary") for r in model.requests if r.line} == {
        "山は青き故郷": {"故郷": "Furusato"},
        "水は清き故郷": {"故郷": "Furusato"},
        "夢は今も": None,
    }


def test_a_translation_in_the_file_is_shown_and_given_to_the_model(backline, model):
    path = backline.folder / "both.lrc"
    path.write_text("[00:01.00]夢は今もめぐりて\n[00:01.00]至今仍在梦中萦绕\n")

    done = backline("song", path)

    assert "至今仍在梦中萦绕" in done.out
    assert model.requests[0].data["file_translation"] == "至今仍在梦中萦绕"


def test_a_correction_survives_retry_and_reaches_every_export(backline, model):
    lines = ["山は青き故郷", "夢は今も", "山は青き故郷"]
    model.script = lambda request: error(400) if request.line == lines[1] else None
    song_id = backline.json("song", backline.write(lines)).item["id"]
    model.behave()

    assert backline("correct", song_id, 3, "--translation", "My very own words").code == 0
    assert backline("correct", song_id, 1, "--word", "故郷", "--reading", "くに").code == 0
    assert "My very own words" in Path(backline.show(song_id)["files"]["lrc"]).read_text()
    song = backline.json("retry", song_id).item

    for line in song["lines"][::2]:
        assert (line["translation"], line["reading"][-2:]) == ("My very own words", "くに")
        assert line["corrected"] == ["translation", "reading"]
    for name, text in exported(backline, song_id).items():
        assert "My very own words" in text, name
        assert name in ("lrc", "srt", "ass") or "くに" in text, name
    assert Counter(model.asked) == {lines[1]: 1, None: 1}
    cleared = backline.json("correct", song_id, 1, "--clear").item
    assert cleared["lines"][0]["translation"] == translated(lines[0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([9, "--translation", "x"], "no line 9"),
        ([1], "Give --translation"),
        ([1, "--translation", " "], "empty"),
        ([1, "--word", "海", "--reading", "うみ"], "海"),
    ],
)
def test_a_correction_that_cannot_apply_is_refused(backline, arguments, cause):
    song = backline.json("song", backline.write(["夢は今も"])).item

    done = backline("correct", song["id"], *arguments)

    assert (done.code, cause in done.err) == (2, True)
    assert backline.show(song["id"])["lines"] == song["lines"]


def test_asking_for_a_line_again_pays_for_that_line_and_the_summary(backline, model):
    lines = verses(4)
    song_id = backline.json("song", backline.write(lines)).item["id"]
    model.behave()
    scripted(model, {lines[1]: "A second thought"})

    song = backline.json("redo", song_id, 2, "--hint", "Be plainer").item

    assert model.asked == [lines[1], None]
    assert model.requests[0].data["hint"] == "Be plainer"
    assert (song["state"], song["lines"][1]["translation"]) == ("succeeded", "A second thought")


def test_editing_one_line_pays_for_that_line_and_the_summary_only(backline, model):
    lines = verses(6)
    first = backline.json("song", backline.write(lines)).item
    backline("correct", first["id"], 6, "--translation", "Mine")
    model.behave()
    lines[2] = "A line that was misheard"

    song = backline.json("song", backline.write(lines, "saved as.lrc")).item

    assert model.asked == [lines[2], None]
    assert [line["translation"] for line in song["lines"]] == [*map(translated, lines[:5]), "Mine"]


def test_changing_only_the_times_pays_for_nothing(backline, model):
    path = backline.write(verses(3))
    backline("song", path)
    model.behave()
    path.write_text(f"[offset:500]\n{path.read_text()}")

    song = backline.json("song", path).item

    assert (model.asked, song["lines"][0]["start_ms"]) == ([], 4500)
    assert song["summary"]["theme"] == "A theme."


def test_a_line_that_another_song_shares_is_asked_in_its_own_context(backline, model):
    backline("song", backline.write(["I love you", *verses(3)], "one.lrc"))

    backline("song", backline.write(["I love you", *verses(3, of="the day")], "two.lrc"))

    assert model.asked.count("I love you") == 2


def test_a_folder_shares_one_call_limit_and_a_bad_file_stops_no_other(backline, model, monkeypatch):
    monkeypatch.setenv("BACKLINE_CONCURRENCY", "5")
    model.delay = 0.1
    for number in range(8):
        backline.write(verses(4, of=f"song {number}"), f"songs/{number}.lrc")
    folder = backline.folder / "songs"
    (folder / "3.lrc").write_bytes(b"")
    (folder / "cover.jpg").write_bytes(b"\xff\xd8")

    done = backline.json("song", folder, "--out", folder)

    assert (done.code, [song["state"] for song in done.items]) == (2, ["succeeded"] * 7)
    assert "3.lrc" in done.err
    assert "cover.jpg" not in done.err
    assert (len(model.requests), model.most_in_flight) == (7 * 5, 5)
    assert len(backline.json("song", folder).items) == 7  # Its own exports are not taken in.


def test_two_files_with_one_name_do_not_overwrite_each_others_exports(backline):
    paths = [backline.write(verses(1, of=name), f"{name}/song.lrc") for name in ("dawn", "dusk")]

    songs = backline.json("song", *paths, "--out", backline.folder / "out").items

    for song in songs:
        assert json.loads(Path(song["files"]["json"]).read_text())["id"] == song["id"]


def test_the_vocabulary_asset_counts_each_word_across_all_songs(backline, home):
    backline(
        "song", backline.write(["the moon and the sea", "moon again"], "Night.lrc"), "--from=en"
    )
    backline("song", backline.write(["a moon"], "Dusk.lrc"), "--from=en")
    backline(
        "song", backline.write(["a pale moon"], "Dusk.lrc"), "--from=en"
    )  # An edit, not a third song.

    with open_instance(home) as instance:
        job = defs.resolve_implicit_global_asset_job_def()
        key = dg.AssetKey("song_vocabulary")
        result = job.execute_in_process(instance=instance, asset_selection=[key])

    (made,) = result.asset_materializations_for_node("song_vocabulary")
    moon = pd.read_csv(made.metadata["file"].value).iloc[0]
    assert (moon["word"], moon["count"], moon["song_count"]) == ("moon", 3, 2)
    assert "Night" in moon["songs"]
    assert made.metadata["most frequent"].records[0].data["word"] == "moon"
    assert backline.json("vocabulary").items[0]["count"] == 3
    assert "Songs: 2." in backline("vocabulary").out


def test_export_writes_elsewhere_without_a_call_and_refuses_what_cannot_be(backline, model):
    song_id = backline.json("song", EXAMPLES / "amazing-grace.txt").item["id"]
    model.behave()

    done = backline("export", song_id, "--format", "HTML", "--out", backline.folder / "sheets")

    assert "Amazing" in Path(done.out.strip()).read_text()
    assert Path(done.out.strip()).parent.name == "sheets"
    assert "has no times" in backline("export", song_id, "--format", "srt").err
    assert model.asked == []


def test_markup_in_a_lyric_or_a_reply_stays_text_in_the_sheet(backline, model):
    scripted(model, {"Sing <script>alert(1)</script> now": "<script>alert(2)</script>"})

    song = backline.json("song", backline.write(["Sing <script>alert(1)</script> now"])).item

    sheet = Path(song["files"]["html"]).read_text()
    assert "<script>alert" not in sheet
    assert "&lt;script&gt;alert(2)" in sheet
