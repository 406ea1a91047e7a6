"""Reads the songbook, the user's lyric files and title lists, and matches misheard words to it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.naming import title_list
from resources import lyric_files
from resources.digest import digest
from resources.errors import Refused
from resources.lyric_files.lyrics import Lyrics
from resources.phonetic import phonetic, spellings, title_key
from resources.text import printable
from resources.translation import _

_RUN_LETTERS = 6
_HASH_BITS = 22
_SHORTLIST_LENGTH = 12

_TABLES = frozenset({".csv", ".tsv"})
_SUFFIXES = lyric_files.SUFFIXES | _TABLES
_NOT_LYRICS = re.compile(r"(?:^|\.)(?:licen[cs]e|readme|credits)\.txt$", re.IGNORECASE)
_LYRICS_COLUMN = re.compile(r"lyric|text|words|^line$|歌[词詞]", re.IGNORECASE)
_TIME = re.compile(r"\s*\d+(?::\d+)*(?:[.,]\d+)?\s*")
_TRACK_NUMBER = re.compile(r"^(?:0\d[ ._-]+|\d{1,3}\. +)(?=\S)")

# In letters. A passage is a sung line or two.
PASSAGE = 40
STEP = 6
# In points of similarity, out of 100.
ABOVE_CHANCE = 14
# More than the line or two that unrelated songs can share.
MIN_LETTERS = 90
MIN_SHARE = 0.3
# Versions of a song that are this near the best one fit equally well.
_TIE_RATIO = 0.9
_MIN_TITLE_SIMILARITY = 88
# Shorter titles are too alike to allow a wrong letter.
_MIN_FUZZY_LENGTH = 10


class Shortlist:
    """An index that finds the few songs that share rare runs of letters with a transcript."""

    def __init__(self, sounds: Sequence[str]) -> None:
        runs = [_runs(sound) for sound in sounds]
        self._sizes = np.array([len(each) for each in runs])
        self._runs = np.concatenate(runs)
        self._owners = np.repeat(np.arange(len(runs), dtype=np.int32), self._sizes)

    def nearest(self, sound: str) -> list[int]:
        """Return indexes into `sounds`, the likeliest first."""
        is_heard = np.zeros(1 << _HASH_BITS, dtype=bool)
        is_heard[_runs(sound)] = True
        shared = is_heard[self._runs]
        _, which, songs_with = np.unique(
            self._runs[shared], return_inverse=True, return_counts=True
        )
        rarity = np.log1p(len(self._sizes) / songs_with)[which]
        # A long text shares more by chance.
        totals = np.bincount(self._owners[shared], rarity, len(self._sizes))
        scores = totals / np.sqrt(self._sizes + 1)
        return [
            int(at) for at in np.argsort(-scores, kind="stable")[:_SHORTLIST_LENGTH] if scores[at]
        ]


def _runs(sound: str) -> NDArray[np.uint32]:
    """A hash of each distinct run of letters."""
    letters = np.frombuffer(sound.encode("utf-32-le"), dtype="<u4")
    hashes = np.zeros(max(len(letters) - _RUN_LETTERS + 1, 0), dtype=np.uint32)
    for offset in range(_RUN_LETTERS):
        hashes = (hashes + letters[offset : offset + len(hashes)]) * np.uint32(0x9E3779B1)
    return np.unique(hashes >> np.uint32(32 - _HASH_BITS))


@dataclass(frozen=True)
class SongbookEntry:
    """One song. `sound` is its distinct lines, spelled phonetically and joined, if known."""

    title: str
    artist: str | None
    sound: str
    # The file that holds its lyrics.
    file: Path | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Songbook:
    """The songs read. `skipped` names each unusable file and the cause."""

    entries: tuple[SongbookEntry, ...]
    skipped: tuple[str, ...] = ()

    def candidates(self, sound: str) -> list[SongbookEntry]:
        """Return the few entries that are worth comparing closely with what was heard."""
        return [self.entries[index] for index in self._shortlist.nearest(sound)]

    def titled(self, words: str, language: str | None = None) -> list[SongbookEntry]:
        """Return the entries whose title sounds like the words, if they all have one title."""
        from rapidfuzz import fuzz, process

        titles = self._by_title_sound
        heard = phonetic([words], japanese=language == "ja") if language else spellings(words)
        near = [sound for sound in heard if sound in titles] or [
            title
            for sound in heard
            if len(sound) >= _MIN_FUZZY_LENGTH
            for title, _, _ in process.extract(
                sound, list(titles), scorer=fuzz.ratio, score_cutoff=_MIN_TITLE_SIMILARITY
            )
        ]
        entries = list(dict.fromkeys(entry for sound in sorted(near) for entry in titles[sound]))
        entries = [e for e in entries if title_key(e.title) == title_key(words)] or entries
        return entries if len({title_key(entry.title) for entry in entries}) == 1 else []

    def has_artist(self, words: str, language: str) -> bool:
        """Whether the words sound like the name of one of the artists."""
        return not self._artist_sounds.isdisjoint(phonetic([words], japanese=language == "ja"))

    @cached_property
    def _artist_sounds(self) -> set[str]:
        artists = {entry.artist for entry in self.entries if entry.artist}
        return {sound for artist in artists for sound in spellings(artist)}

    @cached_property
    def _by_title_sound(self) -> dict[str, list[SongbookEntry]]:
        titles: dict[str, list[SongbookEntry]] = {}
        for entry in self.entries:
            for spelling in spellings(entry.title):
                titles.setdefault(spelling, []).append(entry)
        return titles

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist([entry.sound for entry in self.entries])


def read_songbook(path: Path) -> Songbook:
    """Read the songs in a file or a folder tree. Raise `Refused` if there are none."""
    skipped: list[str] = []
    entries = tuple(_entries(path, skipped))
    return Songbook(entries, tuple(skipped))


def check_songbook(path: Path) -> None:
    """Raise what `read_songbook` would, but stop at the first usable file."""
    next(_entries(path, []))


def songbook_version(path: Path) -> str:
    """Return a hash that changes when a file is added, removed or saved."""
    files = filter(Path.is_file, _lyric_files(path, []) if path.is_dir() else [path])
    return digest([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def lyrics_of(entry: SongbookEntry) -> tuple[Lyrics, Path]:
    """Read an entry's lyrics under its title, and return them with their file."""
    file = entry.file
    assert file
    if file.suffix.lower() in _TABLES:
        name = printable(str(file))
        lines = _table_lines(lyric_files.decode_file(file, name, strict=True), name)
        lyrics = lyric_files.read_bytes("\n".join(lines).encode(), name)
    else:
        lyrics = lyric_files.read_file(file)
    return lyrics.model_copy(update={"title": entry.title, "artist": entry.artist}), file


def make_entry(title: str, artist: str | None, lines: Sequence[str]) -> SongbookEntry:
    return SongbookEntry(title, artist, "".join(dict.fromkeys(phonetic(lines))))


def _entries(path: Path, skipped: list[str]) -> Iterator[SongbookEntry]:
    if not path.exists():
        raise Refused(
            _(
                "The songbook {path} does not exist. Name lyric files or a list of titles.",
                path=path,
            )
        )
    entries: list[SongbookEntry] = []
    for file in _lyric_files(path, skipped) if path.is_dir() else [path]:
        try:
            entries = _read_entries(file, is_alone=file == path)
        except Refused as refusal:
            skipped.append(str(refusal))
        else:
            yield from entries
    if not entries:
        endings = ", ".join(sorted(_SUFFIXES))
        advice = skipped[0] if skipped else _("Its files must end in {endings}.", endings=endings)
        raise Refused(
            _(
                "The songbook {path} has no usable lyrics or titles. {advice}",
                path=path,
                advice=advice,
            )
        )


def _lyric_files(folder: Path, skipped: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        skipped.append(f"{printable(str(error.filename))}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(parent, name) for name in sorted(names)):
            is_other = file.name.startswith(".") or _NOT_LYRICS.search(file.name)
            if file.suffix.lower() in _SUFFIXES and not is_other:
                yield file


def _read_entries(file: Path, *, is_alone: bool) -> list[SongbookEntry]:
    """Read one song's lyrics, or a list of titles."""
    name, suffix = printable(str(file)), file.suffix.lower()
    if suffix not in (*_TABLES, ".txt"):
        return [_lyrics_entry(file)]
    try:
        text = lyric_files.decode_file(file, name, strict=suffix in _TABLES)
    except OSError as error:
        raise Refused(f"{name}: it could not be read: {error.strerror}.") from None
    if suffix in _TABLES and (lines := _table_lines(text, name)):
        return [replace(make_entry(*_named_by_file(file), lines), file=file)]
    is_list = suffix in _TABLES or title_list.is_list(file.stem, text)
    listed = title_list.read(text, name, is_table=suffix in _TABLES) if is_list or is_alone else []
    entries = [SongbookEntry(title, artist, "") for title, artist in listed]
    if is_list and not entries:
        raise Refused(
            _("{name}: it has no titles and no timed lines. Put one song in a row.", name=name)
        )
    # A lone text file may be either. Read as the wrong one, it matches nothing that is heard.
    return entries if is_list else [_lyrics_entry(file), *entries]


def _lyrics_entry(file: Path) -> SongbookEntry:
    title, artist = _named_by_file(file)
    lyrics = lyric_files.read_file(file)
    if artist and (lyrics.title == artist or lyrics.artist == title):
        title, artist = artist, title  # A tag shows that this name is "Title - Artist".
    lines = [line.text for line in lyrics.lines]
    return replace(make_entry(lyrics.title or title, lyrics.artist or artist, lines), file=file)


def _named_by_file(file: Path) -> tuple[str, str | None]:
    name = re.sub(r"(?<=.)\.(?:lines|lyrics)$", "", printable(file.stem), flags=re.IGNORECASE)
    *artist, title = re.split(r" [-–—] (?=\S)", _TRACK_NUMBER.sub("", name), maxsplit=1)
    return title.strip(), "".join(artist).strip() or None


def _table_lines(text: str, name: str) -> list[str]:
    """Return the lyrics column of a table that also has columns of times, or else nothing."""
    # Words hold commas too, so the delimiter is the one that most often sets a time apart.
    rows = max(title_list.tables(text, name), key=lambda table: sum(map(_is_timed, table)))
    timed = [row for row in rows if _is_timed(row)]
    head = next((row for row in rows if len(row) > 1 and not _is_timed(row) and all(row)), [])
    column = next((at for at, cell in enumerate(head) if _LYRICS_COLUMN.search(cell)), None)
    if not any(map(_is_clock, zip(*timed, strict=False))) or (
        column is None and title_list.has_header(text, name)
    ):
        return []
    cells = (row if column is None else row[column : column + 1] for row in timed)
    return [words for row in cells if (words := max(filter(_has_words, row), key=len, default=""))]


def _is_timed(row: list[str]) -> bool:
    return len(row) > 1 and any(map(_TIME.fullmatch, row))


def _is_clock(column: Sequence[str]) -> bool:
    """True for rising times, and false for a list's row numbers or its songs' lengths."""
    if not all(map(_TIME.fullmatch, column)):
        return False
    times = [[float(part) for part in cell.replace(",", ".").split(":")] for cell in column]
    steps = [(len(b), b) >= (len(a), a) for a, b in pairwise(times)]
    is_count = all(cell.strip().isdecimal() for cell in column) and times[-1][0] <= 2 * len(times)
    return sum(steps) >= 0.9 * len(steps) and not is_count


def _has_words(cell: str) -> bool:
    return any(character.isalpha() for character in cell)


@dataclass(frozen=True)
class Match:
    """How well an entry fits. `heard` holds the transcript positions that it explains."""

    entry: SongbookEntry
    heard: frozenset[int]
    letters: int
    share: float

    @property
    def is_convincing(self) -> bool:
        return self.letters >= MIN_LETTERS and self.share >= MIN_SHARE


def matches(lines: Sequence[str], songbook: Songbook) -> list[Match]:
    """Match the likeliest entries against the lines, best first."""
    heard = "".join(dict.fromkeys(phonetic(lines)))
    found = (_match(heard, entry) for entry in songbook.candidates(heard))
    return sorted(found, key=lambda match: -match.letters)


def identify_song(lines: Sequence[str], songbook: Songbook) -> list[SongbookEntry]:
    """Return the versions of the one song that the lines are from, or [] for none or several.

    Short passages of the transcript are looked for in the lyrics. What counts is how much is found,
    not how a song ranks, so the songbook's size does not matter.
    """
    found = [match for match in matches(lines, songbook) if match.is_convincing]
    if not found:
        return []
    best = found[0]
    # Another version explains the same passages. Another song, as in a medley, explains others.
    if any(len(other.heard - best.heard) * 2 > len(best.heard) for other in found):
        return []
    return [match.entry for match in found if match.letters >= best.letters * _TIE_RATIO]


def _match(heard: str, entry: SongbookEntry) -> Match:
    from rapidfuzz.fuzz import partial_ratio_alignment

    cuts = {at: heard[at : at + PASSAGE] for at in range(0, len(heard) - PASSAGE + 1, STEP)}
    passages = {at: passage for at, passage in cuts.items() if not _is_vocalise(passage)}
    if not passages or len(entry.sound) < PASSAGE:
        return Match(entry, frozenset(), 0, 0)
    cutoff = min(_chance_similarity(list(passages.values()), entry.sound) + ABOVE_CHANCE, 100)
    in_heard: set[int] = set()
    in_lyrics: set[int] = set()
    for start, passage in passages.items():
        if found := partial_ratio_alignment(passage, entry.sound, score_cutoff=cutoff):
            in_heard.update(range(start, start + PASSAGE))
            in_lyrics.update(range(found.dest_start, found.dest_end))
    # The lesser of the two, so that a line which is heard ten times still counts once.
    letters = min(len(in_heard), len(in_lyrics))
    return Match(entry, frozenset(in_heard), letters, letters / min(len(heard), len(entry.sound)))


def _chance_similarity(passages: list[str], lyrics: str) -> float:
    """Return the similarity expected by chance, measured against the scrambled lyrics.

    This differs by language: any two texts in pinyin are more alike than two in English.
    """
    from rapidfuzz.fuzz import partial_ratio

    scrambled = "".join(reversed([lyrics[at : at + 4] for at in range(0, len(lyrics), 4)]))
    return fmean(partial_ratio(passage, scrambled) for passage in passages[::4])


def _is_vocalise(passage: str) -> bool:
    """True for passages such as "la la la" and "oh yeah, oh yeah", which fit every song."""
    return len({passage[at : at + 3] for at in range(len(passage) - 2)}) * 2 < len(passage)
