"""Meanings, compounds and further readings from JMdict, which is an indexed SQLite file."""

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

_FIRST_SENSE = "(SELECT min(ID) FROM Sense WHERE idseq = Kana.idseq)"
_ENTRY = f"""
    Kana.idseq, Kana.text,
    Kana.ID = (SELECT min(ID) FROM Kana AS other WHERE other.idseq = Kana.idseq),
    (SELECT group_concat(text, '|') FROM pos WHERE sid = {_FIRST_SENSE}),
    EXISTS (SELECT 1 FROM KNP WHERE kid = Kana.ID) AS has_common_reading
"""
_BY_KANJI = f"""
    SELECT {_ENTRY}, EXISTS (SELECT 1 FROM KJP WHERE kid = Kanji.ID) AS has_common_spelling
    FROM Kanji JOIN Kana USING (idseq)
    WHERE Kanji.text = ?1 AND NOT Kana.nokanji AND (
        NOT EXISTS (SELECT 1 FROM KNR WHERE kid = Kana.ID)
        OR EXISTS (SELECT 1 FROM KNR WHERE kid = Kana.ID AND +KNR.text = ?1))
    ORDER BY has_common_spelling DESC, has_common_reading DESC, Kana.ID
"""
# Among homophones, a word written in kana is most likely one that is usually written so.
_BY_KANA = f"""
    SELECT {_ENTRY}, (
        NOT EXISTS (SELECT 1 FROM Kanji WHERE idseq = Kana.idseq)
        OR EXISTS (SELECT 1 FROM misc WHERE +misc.text LIKE '%kana alone%' AND sid = {_FIRST_SENSE})
    ) AS has_common_spelling
    FROM Kana WHERE text = ?1 ORDER BY 2 * has_common_reading + has_common_spelling DESC, ID
"""
_SPELLINGS = "SELECT Kanji.text FROM Kana JOIN Kanji USING (idseq) WHERE Kana.text = ?1"
_SENSES = """
    SELECT (SELECT group_concat(text) FROM pos WHERE sid = Sense.ID),
           (SELECT group_concat(text, char(10)) FROM SenseGloss WHERE sid = Sense.ID)
    FROM Sense WHERE idseq = ?1 ORDER BY ID
"""
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class JmdictEntry:
    """One reading of a word. `is_main` marks the first reading that its entry lists."""

    number: int
    reading: str
    is_main: bool
    is_common: bool
    parts_of_speech: tuple[str, ...]

    @property
    def is_phrase(self) -> bool:
        return any(pos.startswith(("expression", "interjection")) for pos in self.parts_of_speech)

    @property
    def is_affix(self) -> bool:
        return all(pos.endswith(("suffix", "prefix", "counter")) for pos in self.parts_of_speech)


def is_installed() -> bool:
    return _database_file() is not None


def readings(spelling: str) -> tuple[str, ...]:
    return tuple(entry.reading for entry in entries(spelling))


def spellings(reading: str) -> tuple[str, ...]:
    """Return the spellings in kanji of every word with this reading."""
    return tuple(spelling for (spelling,) in _rows(_SPELLINGS, reading))


@lru_cache(maxsize=4096)
def glosses(base: str, stem: str, pos: str | None) -> tuple[str, ...]:
    """Return the first sense of `base` whose reading starts with `stem` and that matches `pos`."""
    found = entries(base)
    exact = [entry for entry in found if entry.reading == stem]
    suited = exact or [entry for entry in found if entry.reading.startswith(stem)] or found
    senses = [sense for entry in suited for sense in _rows(_SENSES, entry.number) if sense[1]]
    matching = [sense for sense in senses if pos and pos in (sense[0] or "")]
    # A particle's homophones are no guide to it: better no meaning than 利 for り.
    best = matching or ([] if pos in ("particle", "auxiliary") else senses)
    return tuple(best[0][1].split("\n")) if best else ()


@lru_cache(maxsize=8192)
def entries(spelling: str) -> tuple[JmdictEntry, ...]:
    """Return the readings of a spelling, the common ones first."""
    rows = _rows(_BY_KANJI if has_han(spelling) else _BY_KANA, spelling)
    return tuple(
        JmdictEntry(
            number=int(number),
            reading="".join(filter(str.isalpha, hiragana(reading))),
            is_main=bool(is_main),
            is_common=bool(common_reading and common_spelling),
            parts_of_speech=tuple((pos or "").split("|")),
        )
        for number, reading, is_main, pos, common_reading, common_spelling in rows
    )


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
