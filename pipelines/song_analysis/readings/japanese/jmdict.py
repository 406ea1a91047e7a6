"""Meanings and further readings from JMdict, when the `jmdict` extra is installed."""

import sqlite3
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from pipelines.song_analysis.readings.dictionaries import once
from pipelines.song_analysis.readings.japanese.kana import hiragana
from pipelines.song_analysis.readings.scripts import has_han

CREDIT = (
    "Japanese word meanings: JMdict, © the Electronic Dictionary Research and Development Group, "
    "CC BY-SA 3.0 (https://www.edrdg.org/edrdg/licence.html)"
)

_BY_KANJI = """
    SELECT Kana.idseq, Kana.text, EXISTS (SELECT 1 FROM KJP WHERE kid = Kanji.ID)
    FROM Kanji JOIN Kana USING (idseq)
    WHERE Kanji.text = ?1 AND NOT Kana.nokanji AND (
        NOT EXISTS (SELECT 1 FROM KNR WHERE kid = Kana.ID)
        OR EXISTS (SELECT 1 FROM KNR WHERE kid = Kana.ID AND +KNR.text = ?1))
    ORDER BY 3 DESC, Kana.ID
"""
# Among homophones, a word written in kana is most likely one that is usually written so.
_BY_KANA = """
    SELECT idseq, text, 2 * EXISTS (SELECT 1 FROM KNP WHERE kid = Kana.ID) + (
        NOT EXISTS (SELECT 1 FROM Kanji WHERE idseq = Kana.idseq)
        OR EXISTS (
            SELECT 1 FROM misc WHERE +misc.text LIKE '%kana alone%'
            AND sid = (SELECT min(ID) FROM Sense WHERE idseq = Kana.idseq)))
    FROM Kana WHERE text = ?1 ORDER BY 3 DESC, ID
"""
_SENSES = """
    SELECT (SELECT group_concat(text) FROM pos WHERE sid = Sense.ID),
           (SELECT group_concat(text, char(10)) FROM SenseGloss WHERE sid = Sense.ID)
    FROM Sense WHERE idseq = ?1 ORDER BY ID
"""
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class _JmdictEntry:
    number: int
    reading: str


def is_installed() -> bool:
    return _database_file() is not None


def readings(spelling: str) -> tuple[str, ...]:
    return tuple(entry.reading for entry in _entries(spelling))


@lru_cache(maxsize=4096)
def glosses(base: str, stem: str, pos: str | None) -> tuple[str, ...]:
    """Return the first sense of `base` whose reading starts with `stem` and that matches `pos`."""
    entries = _entries(base)
    suited = [entry for entry in entries if entry.reading.startswith(stem)] or entries
    senses = [sense for entry in suited for sense in _rows(_SENSES, entry.number) if sense[1]]
    matching = [sense for sense in senses if pos and pos in (sense[0] or "")]
    # A particle's homophones are no guide to it: better no meaning than 利 for り.
    best = matching or ([] if pos in ("particle", "auxiliary") else senses)
    return tuple(best[0][1].split("\n")) if best else ()


@lru_cache(maxsize=8192)
def _entries(spelling: str) -> tuple[_JmdictEntry, ...]:
    rows = _rows(_BY_KANJI if has_han(spelling) else _BY_KANA, spelling)
    return tuple(_JmdictEntry(int(number), hiragana(reading)) for number, reading, _ in rows)


def _rows(query: str, value: str | int) -> list[tuple[str, ...]]:
    database = _database()
    if database is None:
        return []
    with _lock:
        return database.execute(query, (value,)).fetchall()


@cache
def _database_file() -> Path | None:
    package = find_spec("jamdict_data")
    if package is None or package.origin is None:
        return None
    file = Path(package.origin).with_name("jamdict.db")
    return file if file.is_file() else None


@once
def _database() -> sqlite3.Connection | None:
    file = _database_file()
    if file is None:
        return None
    return sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True, check_same_thread=False)
