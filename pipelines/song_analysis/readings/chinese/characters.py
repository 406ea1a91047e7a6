"""Readings by frequency from pypinyin, and Simplified forms from OpenCC.

Importing pypinyin builds some 55 MB of objects, so its two tables are read as files instead.
"""

import json
from functools import lru_cache
from typing import Any

from pipelines.song_analysis.readings.dictionaries import once, package_file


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
    table: dict[str, str] = json.loads(package_file("pypinyin", "pinyin_dict.json").read_bytes())
    return table


@once
def _phrase_table() -> bytes:
    return package_file("pypinyin", "phrases_dict.json").read_bytes()


@once
def _converter() -> Any:
    import opencc

    # Unlike t2s, the Taiwan table also knows 著 as 着 and 裡 as 里.
    return opencc.OpenCC("tw2s")
