"""The study sheet: one HTML file that loads nothing from anywhere else."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2
from babel import Locale, UnknownLocaleError

from pipelines.song_analysis.exports import text
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.result import Line, Song, Word

_DICTIONARY_TAG = "en"


def to_html(song: Song, audio_url: str | None) -> str:
    return _template().render(song=song, page=lay_out(song), audio=audio_url)


def play_along_script() -> str:
    return files(__name__).joinpath("play-along.js").read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    markup, style, script = (
        files(__name__).joinpath(f"sheet.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    script = play_along_script() + script
    # Only this style and this script may run, should any text ever slip past the escaping.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "media-src data:; img-src data:; base-uri 'none'; form-action 'none'"
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["clock"] = text.clock
    return environment.from_string(markup, {"style": style, "script": script, "policy": policy})


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@dataclass(frozen=True)
class SheetWord:
    """A word with the text above each of its parts, and what its card adds."""

    word: Word
    parts: list[tuple[str, str | None]]
    sounds: list[str]
    meaning: str | None
    base: str | None
    base_meaning: str | None
    is_key: bool

    @property
    def has_card(self) -> bool:
        return self.word.is_lexical and bool(self.word.meaning or self.sounds or self.base)


@dataclass(frozen=True)
class SheetRow:
    line: Line
    end_ms: int | None
    pieces: list[SheetWord]
    romanization: str
    translation: str
    translation_language: str
    second_translation: str
    meaning_language: str
    remarks: list[str]
    is_repeat: bool
    starts_stanza: bool
    starts_chorus: bool


@dataclass(frozen=True)
class SheetLayout:
    """The sheet's content. `switches` maps each part that can be hidden to its label."""

    languages: str
    romanization_language: str
    rows: list[SheetRow]
    switches: dict[str, str]


def lay_out(song: Song) -> SheetLayout:
    rows = _rows(song)
    present = {
        ("readings", "Readings"): any(
            above for row in rows for piece in row.pieces for _, above in piece.parts
        ),
        ("romanization", "Romanisation"): any(row.romanization for row in rows),
        ("translations", "Translations"): any(row.translation for row in rows),
        ("notes", "Notes"): any(row.line.notes for row in rows),
        ("meanings", "Words"): any(word.meaning for line in song.lines for word in line.words),
    }
    tags = (song.language, song.to) if song.model else (song.language,)
    return SheetLayout(
        languages=" → ".join(_language_name(tag) for tag in tags if tag != "und"),
        romanization_language=f"{song.language.partition('-')[0]}-Latn",
        rows=rows,
        switches=dict(switch for switch, is_present in present.items() if is_present),
    )


def _rows(song: Song) -> list[SheetRow]:
    key_words = {key.word for key in song.summary.key_words} if song.summary else set()
    ends = {cue.line.number: cue.end_ms for cue in text.cues(song)}
    pieces = [
        [_piece(word, key_words) for word in line.words or (Word(surface=line.text),)]
        for line in song.lines
    ]
    romanize = any(map(_romanization_adds_to_ruby, song.lines, pieces))
    rows: list[SheetRow] = []
    seen = set()
    for line, line_pieces in zip(song.lines, pieces, strict=True):
        translation = text.translation(line)
        from_file = (line.file_translation or "").strip()
        analysis = (line.text, line.words, line.notes)
        previous = rows[-1].line if rows else None
        starts_stanza = previous is not None and previous.stanza != line.stanza
        rows.append(
            SheetRow(
                line=line,
                end_ms=ends.get(line.number),
                pieces=line_pieces,
                romanization=text.romanization(line) if romanize else "",
                translation=translation,
                # An empty tag is HTML's "unknown": a file does not name its translation's language.
                translation_language=song.to if line.translation else "",
                second_translation=from_file if from_file != translation else "",
                meaning_language=song.to if _is_answered(song, line) else _DICTIONARY_TAG,
                remarks=text.remarks(line),
                is_repeat=analysis in seen,
                starts_stanza=starts_stanza,
                starts_chorus=line.chorus and (starts_stanza or not (previous and previous.chorus)),
            )
        )
        seen.add(analysis)
    return rows


def _is_answered(song: Song, line: Line) -> bool:
    return bool(song.model and line.translation and line.reason != "corrected")


def _piece(word: Word, key_words: set[str]) -> SheetWord:
    # Pinyin comes twice, by syllable and by word. The later spelling is enough.
    sounds = {_letters(sound): sound for sound in (word.reading, word.romanization) if sound}
    return SheetWord(
        word=word,
        parts=ruby(word),
        sounds=[sound for sound in sounds.values() if sound != word.surface],
        meaning=word.sung_form_meaning if word.is_inflected else word.meaning,
        base=word.base if word.is_inflected else None,
        base_meaning=word.base_meaning if word.is_inflected else None,
        is_key=word.surface in key_words or word.base in key_words,
    )


def _romanization_adds_to_ruby(line: Line, pieces: list[SheetWord]) -> bool:
    """Whether the romanisation differs from the ruby text. Romaji does; pinyin does not."""
    romanization = _letters(text.romanization(line))
    spelled = "".join(above or below for piece in pieces for below, above in piece.parts)
    return bool(romanization) and romanization != _letters(spelled)


def _letters(phrase: str) -> str:
    return "".join(filter(str.isalpha, phrase.casefold()))


@cache
def _language_name(tag: str) -> str:
    try:
        names = Locale("en").languages
        return str(names.get(tag.replace("-", "_")) or Locale.parse(tag, sep="-").english_name)
    except (ValueError, UnknownLocaleError):
        return tag
