"""Korean words in Revised Romanization, as they are pronounced."""

import unicodedata
from functools import lru_cache

from pipelines.song_analysis.result import Word


def split(text: str) -> list[Word]:
    """An unbroken stretch of hangul is one word: no dictionary here tells stem from ending."""
    reading = romanize(text)
    return [
        Word(
            surface=text,
            base=text,
            reading=reading,
            romanization=reading,
            reading_source="dictionary",
            candidates=(reading,),
        )
    ]


@lru_cache(maxsize=4096)
def romanize(text: str) -> str:
    import koroman

    return str(koroman.romanize(unicodedata.normalize("NFC", text)))
