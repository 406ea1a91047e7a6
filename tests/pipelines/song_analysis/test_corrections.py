"""Corrections of meanings, notes and splits, failed lines that a person settles, and redo."""

import csv
from pathlib import Path

import pytest

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.song_analysis import commands
from pipelines.song_analysis.item_requests import CorrectRequest
from resources import fault_points
from tests.support.driver import launch_in_dagster, verses
from tests.support.fakes.model_server import answer, completion, error, translated

SAID = {
    "surface": "言えなかった",
    "base": "言う",
    "meaning": "did not say",
    "base_meaning": "to tell",
}


def words_of(song, number=1):
    return {word["surface"]: word for word in song["lines"][number - 1]["words"]}


def vocabulary_of(song):
    with Path(song["files"]["csv"]).open(encoding="utf-8-sig") as file:
        return {row["word"]: row for row in csv.DictReader(file)}


def test_a_meaning_goes_to_the_form_that_is_named_and_survives_a_redo(backline, model):
    model.script = lambda request: request.line and completion(answer(request, words=[SAID]))
    song_id = backline.json("song", backline.write(["言えなかった", "でも言えなかった"])).item["id"]

    backline("correct", song_id, 2, "--word", "言えなかった", "--meaning", "could not say")
    backline("correct", song_id, 2, "--word", "言う", "--meaning", "to say")
    song = backline.json("redo", song_id, 2).item

    word, row = words_of(song, 2)["言えなかった"], vocabulary_of(song)["言う"]
    assert (word["meaning"], word["base_meaning"]) == ("could not say", "to say")
    assert (row["meaning"], row["sung_meaning"]) == ("to say", "could not say")
    assert song["lines"][1]["corrected"] == ["meaning"]


def test_notes_are_replaced_added_and_removed(backline, model):
    song_id = backline.json("song", backline.write(verses(1))).item["id"]

    def notes(*flags):
        (line,) = backline.json("correct", song_id, 1, *flags).item["lines"]
        return [note["text"] for note in line["notes"]]

    assert notes("--note", "Second", "--note-number", 2) == ["A note.", "Second"]
    assert notes("--remove-note", "--note-number", 1) == ["Second"]
    assert notes("--note", "Only") == ["Only"]
    assert notes("--remove-note") == []
    assert notes("--clear") == ["A note."]


def test_a_split_reaches_the_romanization_and_leaves_the_other_words(backline, model):
    words = [
        {"surface": s, "meaning": f"<{s}>"} for s in ["ここ", "で", "は", "きもの", "を", "脱ぐ"]
    ]
    model.script = lambda request: request.line and completion(answer(request, words=words))
    song_id = backline.json("song", backline.write(["ここではきものを脱ぐ"])).item["id"]

    flags = ["--split", "で/はきもの", "--word", "はきもの", "--meaning", "footwear"]
    song = backline.json("correct", song_id, 1, *flags).item

    meanings = [word["meaning"] for word in words_of(song).values()]
    assert meanings == ["<ここ>", "<で>", "footwear", "<を>", "<脱ぐ>"]
    assert "hakimono" in song["lines"][0]["romanization"]
    assert "きもの" not in vocabulary_of(song)


def test_a_correction_that_does_not_fit_is_refused_and_changes_nothing(backline):
    song = backline.json("song", backline.write(["夢は今も"])).item

    for flags, cause in [
        (["--meaning", "x"], "needs --word"),
        (["--word", "海", "--meaning", "sea", "--translation", "x"], "not a word of the line"),
        (["--split", "夢/が/今も"], "not in the line"),
        (["--note", "x", "--note-number", 3], "no note 3"),
        (["--note-number", 1], "needs --note"),
    ]:
        done = backline("correct", song["id"], 1, *flags)
        assert (done.code, cause in done.err) == (2, True)
    assert backline.show(song["id"])["lines"] == song["lines"]


def test_a_partial_song_names_each_cause_and_typed_translations_settle_it(backline, model):
    lines = verses(4)
    faults = {lines[0]: error(400, "Too odd"), lines[2]: completion("No JSON here")}
    model.script = lambda request: faults.get(request.line)
    song = backline.json("song", backline.write(lines)).item
    assert song["message"].index("Line 1:") < song["message"].index("Too odd")
    assert "Line 3: The model's reply was unusable" in song["message"]
    model.behave()
    model.script = lambda request: faults.get(request.line)

    song = backline.json("correct", song["id"], 1, "--translation", "Mine").item
    assert (song["state"], song["message"][:19]) == ("partial", "Line 3 of 4 failed.")
    assert backline("retry", song["id"]).code == 3
    assert set(model.asked) == {lines[2]}

    model.behave()
    song = backline.json("correct", song["id"], 3, "--translation", "Also mine").item
    assert (song["state"], song["message"], song["needs_person"]) == ("succeeded", None, False)
    assert (backline("song", backline.write(lines)).code, model.asked) == (0, [])

    song = backline.json("redo", song["id"], 3).item
    assert (song["lines"][2]["translation"], model.asked[0]) == ("Also mine", lines[2])
    assert (song["state"], len(song["lines"][2]["notes"])) == ("succeeded", 1)


@pytest.mark.parametrize("fault", [error(400), error(401), error(500), completion("?"), None])
def test_a_failed_redo_leaves_a_finished_song_finished(backline, model, monkeypatch, fault):
    song_id = backline.json("song", backline.write(verses(2))).item["id"]
    model.script = lambda request: fault
    if fault is None:
        monkeypatch.delenv("OPENAI_API_KEY")
        monkeypatch.delenv("OPENAI_BASE_URL")

    outcome = backline.json("redo", song_id, 1)

    song = outcome.item
    assert outcome.code == 3 and "no new answer" in outcome.err
    assert (song["state"], song["needs_person"]) == ("succeeded", False)
    assert song["message"].startswith("Line 1: Asking again failed")
    line = song["lines"][0]
    assert (line["translation"], line["reason"]) == (translated(verses(1)[0]), "redo_failed")


def test_the_jobs_correct_redo_and_export(backline, model, home):
    song_id = backline.json("song", backline.write(verses(2))).item["id"]
    model.behave()

    def launch(job, **config):
        with open_instance(home) as instance:
            return (
                defs.resolve_job_def(job)
                .execute_in_process(
                    {"id": song_id, **config}, instance=instance, raise_on_error=False
                )
                .success
            )

    assert launch("correct_song", line=1, translation="Mine")
    assert not launch("correct_song", line=9, translation="Mine")
    assert launch("export_song", format="srt", rows="translation", out=str(backline.folder / "out"))
    assert not launch("export_song", format=["srt", "pdf"])
    assert launch("redo_song", line=2, hint="Be plain")
    backline.run_what_is_due("dispatch")

    assert (backline.folder / "out/song.en.bilingual.srt").read_text().splitlines()[2] == "Mine"
    assert model.requests[0].data == {"line": verses(2)[1], "hint": "Be plain"}


def test_corrections_outlast_a_backfill_a_cancel_a_retry_and_a_second_submission(
    backline, model, home
):
    lines = ["ここではきものを脱いで走った", "あの日言えなかった言葉を", "君を待っている"]
    path = backline.write(lines)
    model.script = lambda request: error(400) if request.line == lines[2] else None
    song_id = backline.json("song", path, "--level", "beginner").item["id"]
    backline("correct", song_id, 1, "--split", "ここ/で/はきもの", "--note", "A pun.")
    backline("correct", song_id, 2, "--word", "言葉", "--meaning", "word")
    corrected = backline.json("correct", song_id, 3, "--translation", "I wait for you").item
    model.behave()

    def backfill():
        launch_in_dagster(home, song_id, {"dagster/backfill": "b1"})
        return backline.show(song_id)["state"]

    assert (backfill(), model.asked) == ("succeeded", [])
    backline("redo", song_id, 1, "--detach")
    backline("cancel", song_id)
    assert (backfill(), model.asked) == ("canceled", [])
    assert backline("retry", song_id).code == 0
    again = backline.json("song", path, "--level", "beginner").item

    assert (again["id"], again["state"], model.asked) == (song_id, "succeeded", lines[:1])
    assert "beginner" in model.requests[0].body["messages"][0]["content"]
    assert again["lines"] == corrected["lines"]
    assert "hakimono" in again["lines"][0]["romanization"]


def test_a_correction_made_while_a_run_writes_the_files_is_in_them(
    backline, model, home, monkeypatch
):
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]

    def correct_first(place):
        if place == "before file_write" and model.asked[-1:] == [None]:
            monkeypatch.setattr(fault_points, "_listener", None)
            commands.correct(home, CorrectRequest(id=song_id, line=1, translation="Typed"))

    monkeypatch.setattr(fault_points, "_listener", correct_first)
    song = backline.json("retry", song_id).item

    assert all("Typed" in Path(song["files"][name]).read_text("utf-8") for name in ("json", "md"))


def test_a_redo_that_succeeds_after_one_that_failed_clears_its_message(backline, model):
    song_id = backline.json("song", backline.write(verses(1))).item["id"]
    model.script = lambda request: completion(answer(request, translation="N/A"))
    assert "placeholder" in backline.json("redo", song_id, 1).item["message"]
    model.behave()

    outcome = backline.json("redo", song_id, 1)

    assert (outcome.code, outcome.item["message"]) == (0, None)
