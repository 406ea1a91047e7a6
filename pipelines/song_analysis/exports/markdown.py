"""Export the whole analysis as Markdown, escaping all text from files and models."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pipelines.song_analysis.exports.text import clock, one_row, remarks, romanization, translation
from pipelines.song_analysis.result import Line, Song, Summary, Word

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$]")
_BLOCK_MARKER = re.compile(r"^(\d+(?=[.)])|(?=[-+=]))")
# Renderers link a bare address even when it is escaped. They leave a code span alone.
_ADDRESS = re.compile(
    r"((?:(?:https?|ftp)://|www\.|(?<![\w.+-])[\w.+-]+@)[^\s`|\\<>()\[\]]+)", re.IGNORECASE
)


_NO_POSITION = dict.fromkeys(
    ("number", "start_ms", "end_ms", "timing", "word_times", "stanza", "chorus")
)


def to_markdown(song: Song) -> str:
    return "\n\n".join(block for block in _blocks(song) if block) + "\n"


def _blocks(song: Song) -> Iterator[str]:
    yield f"# {_escape(song.title)}"
    facts = (song.artist, f"{song.language} → {song.to}", song.model or "no model")
    yield _escape(" · ".join(fact for fact in facts if fact))
    yield _bullets(song.warnings)
    if song.summary:
        yield from _summary(song.summary)
    yield "## Lines"
    first_sung: dict[Line, int] = {}
    for line in song.lines:
        untimed = line.model_copy(update=_NO_POSITION)
        yield from _line(line, first_sung.setdefault(untimed, line.number))
    if song.set_aside:
        yield "## Set aside"
        yield _table(
            ("Line of the file", "Text", "Why"),
            [(str(part.line_number), part.text, part.reason) for part in song.set_aside],
        )
    if song.credits:
        yield "## Credits"
        yield _bullets(song.credits)


def _summary(summary: Summary) -> Iterator[str]:
    yield "## Summary"
    yield f"**Theme:** {_escape(summary.theme)}"
    yield _escape(summary.story)
    yield f"**Difficulty:** {summary.difficulty}. {_escape(summary.difficulty_reason)}"
    yield _table(
        ("Key word", "Reading", "Meaning", "Why"),
        [(key.word, key.reading, key.meaning, key.why) for key in summary.key_words],
    )


def _line(line: Line, first_sung: int) -> Iterator[str]:
    about = "about " if line.timing == "estimated" else ""
    time = "" if line.start_ms is None else f" ({about}{clock(line.start_ms)})"
    yield f"### {line.number}{time} {_escape(line.text)}"
    sounds = dict.fromkeys((line.reading, romanization(line)))
    yield _escape(" · ".join(sound for sound in sounds if sound and sound != line.text))
    if translated := _escape(translation(line)):
        yield f"> {translated}"
    if line.file_translation and line.file_translation.strip() != translation(line):
        yield f"In the file: {_escape(line.file_translation)}"
    if first_sung != line.number:
        yield f"Words and notes as in line {first_sung}."
        return
    yield _table(
        ("Word", "Reading", "Dictionary form", "Part of speech", "Meaning"),
        [
            (word.surface, word.reading, word.base, word.pos, _meanings(word))
            for word in line.words
            if word.is_lexical
        ],
    )
    notes = [f"{note.kind.capitalize()}: {note.text}" for note in line.notes]
    yield _bullets([*notes, *remarks(line)])


def _meanings(word: Word) -> str | None:
    """Return the word's meaning. Each of an inflected word's two is labelled with its form."""
    if not word.is_inflected:
        return word.meaning
    forms = ((word.surface, word.sung_form_meaning), (word.base, word.base_meaning))
    return " · ".join(f"{form}: {meaning}" for form, meaning in forms if meaning)


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(item)}" for item in items)


def _table(heads: Sequence[str], body: Sequence[Sequence[str | None]]) -> str:
    """A table without its empty columns. Nothing, when there are no rows."""
    used = [index for index in range(len(heads)) if any(row[index] for row in body)]
    if not used:
        return ""
    cells = [
        [heads[index] for index in used],
        ["---"] * len(used),
        *([_escape(row[index] or "") for index in used] for row in body),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _escape(text: str) -> str:
    pieces = _ADDRESS.split(one_row(text))
    pieces[::2] = [_MARKUP.sub(r"\\\g<0>", plain) for plain in pieces[::2]]
    pieces[1::2] = [f"`{address}`" for address in pieces[1::2]]
    return _BLOCK_MARKER.sub(r"\1\\", "".join(pieces))
