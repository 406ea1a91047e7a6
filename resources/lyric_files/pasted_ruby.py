"""Find the readings that copying a web page leaves after their kanji, as in 窓まどを開あけて."""

import re
from functools import lru_cache

from resources.lyric_files.lyrics import LyricCue, LyricRow, ParsedFile, name_rows
from resources.lyric_files.readings import (
    KANJI,
    TO_KATAKANA,
    has_standard_ending,
    read_aloud,
    readings_of,
    ruby,
)
from resources.translation import N_

_RUN = re.compile(f"([{KANJI}]{{1,12}}+)([ぁ-ゖー]{{0,24}})")
# Nouns that come from verbs but are written without an ending: 光, and not 光り.
_NOUNS = "謡虞趣氷印頂帯畳卸煙恋志次隣富恥話光舞折係掛組肥並巻割境"
_AFTER_A_NOUN = ("", *"のをがはにもでとへだ")
_FIRST_RUNS = 8
_SAMPLE_RUNS = 60


def mark_pasted_ruby(cues: list[LyricCue], parsed: ParsedFile) -> list[LyricCue]:
    """Mark the readings, if nearly every kanji of the song is followed by its own."""
    rows = dict.fromkeys(r for cue in cues for r in cue.rows if r.layer in (None, "original"))
    texts = list(dict.fromkeys(row.text for row in rows))
    share = _share_with_readings([run for text in texts[:40] for run in _RUN.findall(text)])
    if share < 0.7:
        if share > 0.4:
            parsed.warnings.append(
                N_(
                    "Some kanji seem to be followed by their readings, as in 窓まど, and were "
                    "kept so. If they are readings, put them in brackets: 窓(まど)."
                )
            )
        return cues
    marked = {text: _RUN.sub(_with_ruby, text) for text in texts}
    parsed.warnings.append(N_("The kana after each kanji, as in 窓まど, were read as its reading."))
    if unknown := [row for row in rows if _has_unknown_reading(row)]:
        parsed.warnings.append(
            N_(
                "A reading that the dictionary lacks may remain in the text ({lines}). "
                "Put it in brackets: 運命(さだめ)."
            ).format(lines=name_rows(unknown))
        )
    return [
        LyricCue(cue.start_ms, tuple(r._replace(text=marked.get(r.text, r.text)) for r in cue.rows))
        for cue in cues
    ]


def _share_with_readings(runs: list[tuple[str, str]]) -> float:
    runs = runs[:_SAMPLE_RUNS]
    # Most songs stop at one of these two tests, with little or no use of the dictionary.
    if len(runs) < 3 or sum(len(kana) > len(kanji) for kanji, kana in runs) * 2 < len(runs):
        return 0
    if sum(bool(_reading(*run)) for run in runs[:_FIRST_RUNS]) < 3:
        return 0
    return sum(bool(_reading(*run)) for run in runs) / len(runs)


def _with_ruby(run: re.Match[str]) -> str:
    reading = _reading(run[1], run[2])
    return ruby(run[1], reading) + run[2][len(reading) :] if reading else run[0]


def _has_unknown_reading(row: LyricRow) -> bool:
    return any(kana and not _reading(kanji, kana) for kanji, kana in _RUN.findall(row.text))


@lru_cache(maxsize=4096)
def _reading(kanji: str, kana: str) -> str:
    """Return the start of `kana` that is the reading of `kanji`, or "" if none is."""
    sound = kana.translate(TO_KATAKANA)
    ranked = []
    for length in range(1, min(len(kana), 5 * len(kanji)) + 1):
        rest = kana[length:]
        # How many kana a dictionary word accounts for, with up to three of its ending.
        ends = range(length, min(len(kana), length + 3) + 1)
        known = [end for end in ends if sound[:end] in readings_of(kanji + kana[length:end])]
        is_usual = read_aloud(kanji + rest) == sound
        if known or is_usual:
            # 話はなし is 話 before を, and 話し before て.
            is_noun = length in known and kanji[-1] in _NOUNS and rest[:1] in _AFTER_A_NOUN
            end = max(known, default=length)
            is_standard = has_standard_ending(kanji + kana[length:end], sound[:end])
            ranked.append((end, is_standard, is_usual, is_noun, -length))
    return kana[: -max(ranked)[-1]] if ranked else ""
