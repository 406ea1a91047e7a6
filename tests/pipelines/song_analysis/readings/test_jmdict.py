"""Japanese meanings, read from a small database in the layout of the `jmdict` extra."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

DATABASE = """
CREATE TABLE Kanji (ID, idseq, text);
CREATE TABLE Kana (ID, idseq, text, nokanji);
CREATE TABLE KJP (kid, text);
CREATE TABLE KNP (kid, text);
CREATE TABLE KNR (kid, text);
CREATE TABLE Sense (ID, idseq);
CREATE TABLE pos (sid, text);
CREATE TABLE misc (sid, text);
CREATE TABLE SenseGloss (sid, text);
INSERT INTO Kanji VALUES (1, 1, '辛い'), (2, 2, '辛い'), (3, 3, '歯'), (4, 5, '勉強'), (5, 6, '山');
INSERT INTO Kana VALUES (1, 1, 'からい', 0), (2, 2, 'つらい', 0), (3, 3, 'は', 0), (4, 4, 'は', 0),
    (5, 5, 'べんきょう', 0), (6, 6, 'むれ', 0);
INSERT INTO KNP VALUES (3, 'ichi1');
INSERT INTO Sense VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5);
INSERT INTO pos VALUES (1, 'adjective'), (2, 'adjective'), (3, 'noun'), (4, 'particle');
INSERT INTO SenseGloss VALUES (1, 'spicy'), (1, 'hot'), (2, 'painful'), (3, 'tooth'),
    (4, 'marks the topic'), (5, 'study');
"""
PROGRAM = """
import json
from pipelines.song_analysis.readings.display import ruby, line_reading, line_romanization
from pipelines.song_analysis.readings.lookup import credits, look_up, with_reading
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile
def meaning(text, reading):
    proposed = [ProposedWord(surface=text, reading=reading)]
    return reconcile(text, "ja", (), proposed).words[0].meaning
print(json.dumps({
    "by reading": [meaning("辛かった", "からかった"), meaning("辛かった", "つらかった")],
    "in a line": [word.meaning for word in look_up("君は勉強した", "ja")],
    "broken base": reconcile(
        "山", "ja", (), [ProposedWord(surface="山", base=chr(0xD800))]
    ).repaired,
    "candidates": look_up("山", "ja")[0].candidates,
    "credits": credits("ja"),
}))
"""


def answers_with(folder, root):
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", PROGRAM]
    return json.loads(subprocess.check_output(command, cwd=root, env=environment))


def package_in(folder):
    package = folder / "jamdict_data"
    package.mkdir()
    (package / "__init__.py").touch()
    return package


@pytest.fixture(scope="module")
def answers(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("extra")
    with closing(sqlite3.connect(package_in(folder) / "jamdict.db")) as database:
        database.executescript(DATABASE)
    return answers_with(folder, pytestconfig.rootpath)


def test_the_meaning_follows_the_chosen_reading(answers):
    assert answers["by reading"] == ["spicy; hot", "painful"]


def test_the_meaning_suits_the_part_of_speech(answers):
    assert answers["in a line"] == [None, "marks the topic", "study"]


def test_jmdict_adds_candidate_readings(answers):
    assert "むれ" in answers["candidates"]


def test_half_a_surrogate_pair_from_the_model_is_not_looked_up(answers):
    assert answers["broken base"] is False


def test_jmdict_is_credited(answers):
    (credit,) = answers["credits"]
    assert "JMdict" in credit
    assert "CC BY-SA" in credit


def test_without_the_database_there_are_no_meanings_and_no_credit(tmp_path, pytestconfig):
    package_in(tmp_path)
    answers = answers_with(tmp_path, pytestconfig.rootpath)
    assert answers["in a line"] == [None, None, None]
    assert answers["credits"] == []
