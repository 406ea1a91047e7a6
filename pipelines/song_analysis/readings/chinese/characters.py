"""Readings by frequency from pypinyin, and Simplified forms from OpenCC.

Importing pypinyin builds some 55 MB of objects, so its two tables are read as files instead.
"""

import json
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipelines.song_analysis.readings.dictionaries import once


def readings(character: str) -> tuple[str, ...]:
    """Every reading of a character, the most common first."""
    listed = _character_table().get(str(ord(character)))
    return tuple(listed.split(",")) if listed else ()


@lru_cache(maxsize=4096)
def usual_reading(word: str) -> str | None:
    """How pypinyin reads a Simplified word of several characters, if it lists it."""
    table, key = _phrase_table(), f'"{word}":'.encode()
    start = table.find(key)
    if start < 0:
        return None
    start += len(key)
    rest = table[start : start + 2000].decode(errors="ignore").lstrip()
    choices, _ = json.JSONDecoder().raw_decode(rest)
    return " ".join(choice[0] for choice in choices)


@lru_cache(maxsize=8192)
def simplified(character: str) -> str:
    converted = str(_converter().convert(character))
    return converted if len(converted) == 1 else character


@once
def _character_table() -> dict[str, str]:
    table: dict[str, str] = json.loads(_pypinyin_file("pinyin_dict.json"))
    return table


@once
def _phrase_table() -> bytes:
    return _pypinyin_file("phrases_dict.json")


def _pypinyin_file(name: str) -> bytes:
    package = find_spec("pypinyin")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'pypinyin'", name="pypinyin")
    return Path(package.origin).with_name(name).read_bytes()


@once
def _converter() -> Any:
    import opencc

    # Unlike t2s, the Taiwan table also knows 著 as 着 and 裡 as 里.
    return opencc.OpenCC("tw2s")
