"""Read an audio file's lyrics, from the lyric file beside it or from its tags."""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from resources.errors import Refused
from resources.lyric_files.characters import one_line, trimmed
from resources.lyric_files.containers import LRCLIB_FIELD
from resources.lyric_files.lyrics import Lyrics
from resources.lyric_files.reader import SUFFIXES_BY_DETAIL, open_file, read_bytes, read_file
from resources.lyric_files.text_files import MAX_LINE_LENGTH, Unusable, refusing
from resources.translation import ENGLISH, N_, _, using_language

AUDIO_SUFFIXES = frozenset({".flac", ".mp3", ".m4a", ".ogg", ".oga", ".opus", ".aac", ".wav"})

# Taggers also write "UNSYNCED LYRICS", "lyrics-jpn", "LYRICS:eng" or a custom field "USLT".
_LYRICS_FIELD = re.compile(r"(?:(?:un)?synced ?)?lyrics(?:[-:_ ].*)?|uslt", re.IGNORECASE)


class NoLyrics(Refused):
    """A track has no lyrics at all, which in an album is no fault."""


class Track(NamedTuple):
    lyrics: Lyrics
    # The file that the lyrics came from.
    source: Path


class _Tags(NamedTuple):
    title: str | None
    artist: str | None
    lyrics: list[str]


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def has_lyrics_format(path: Path) -> bool:
    """Whether a search should take this file. Of JSON files, it takes only LRCLIB's."""
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in SUFFIXES_BY_DETAIL
    with suppress(OSError), path.open("rb") as file:
        return bool(LRCLIB_FIELD.search(file.read(4096).decode("ascii", "ignore")))
    return False


def track_name(path: Path) -> Path:
    """Return what a track and its lyric files share: `a.flac`, `A.lrc` and `a.flac.lrc` agree."""
    stem = Path(path.stem).stem if is_audio(Path(path.stem)) else path.stem
    return path.parent / _folded(stem)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def files_beside(path: Path) -> list[Path]:
    """Return the other files of the same track."""
    track = track_name(path)
    with suppress(OSError), os.scandir(path.parent) as entries:
        alike = {Path(each) for each in entries if _folded(each.name).startswith(track.name)}
        return sorted(p for p in alike - {path} if track_name(p) == track and p.is_file())
    return []


def read_track(path: Path, *, encoding: str | None = None, language: str | None = None) -> Track:
    """Read a track's lyrics, or raise `Refused`. A file beside it wins, as people edit those."""
    with refusing(str(path)), open_file(path) as file:
        tags = _read_tags(file)
    order = [*SUFFIXES_BY_DETAIL, ".json"]
    beside = filter(has_lyrics_format, files_beside(path))
    refusals: list[Refused] = []
    for source in sorted(beside, key=lambda each: order.index(each.suffix.lower())):
        try:
            with using_language(ENGLISH):  # A refusal may be stored, as a warning.
                lyrics = read_file(source, encoding=encoding, language=language)
            return Track(_with_tags(lyrics, tags, refusals), source)
        except Refused as refusal:
            refusals.append(refusal)
    return Track(_tagged_lyrics(tags, str(path), language, refusals), path)


def read_tagged(file: BinaryIO, name: str, *, language: str | None = None) -> Lyrics:
    """Read the lyrics in the tags of an open audio file, or raise `Refused`."""
    with refusing(name):
        tags = _read_tags(file)
    return _tagged_lyrics(tags, name, language, [])


def _read_tags(file: BinaryIO) -> _Tags:
    from tinytag import TinyTag, TinyTagException

    if not file.seek(0, os.SEEK_END):
        raise Unusable(_("it is empty."))
    file.seek(0)
    try:
        tags = TinyTag.get(file_obj=file, duration=False)
    except TinyTagException:
        raise Unusable(_("it is damaged, or not audio of a known format.")) from None
    title, artist = (
        trimmed(one_line(text or ""))[:MAX_LINE_LENGTH] or None
        for text in (tags.title, tags.artist or tags.albumartist)
    )
    fields = (texts for name, texts in tags.other.items() if _LYRICS_FIELD.fullmatch(name))
    return _Tags(title, artist, [text for texts in fields for text in texts if text.strip()])


def _tagged_lyrics(tags: _Tags, name: str, language: str | None, refusals: list[Refused]) -> Lyrics:
    found, unusable = [], []
    for text in tags.lyrics:
        try:
            data = text.encode("utf-8-sig", "replace")
            found.append(read_bytes(data, f"The lyrics tag of {name}", language=language))
        except Refused as refusal:
            unusable.append(refusal)
    if found:
        best = max(found, key=lambda lyrics: lyrics.lines[0].start_ms is not None)
        return _with_tags(best, tags, refusals)
    if refusals:
        raise refusals[0]
    advice = _("Save them beside it as {name}.lrc or .txt.", name=Path(name).stem)
    absent = _(
        "{name}: this audio has no lyrics in its tags, and no lyric file beside it.", name=name
    )
    raise NoLyrics(one_line(f"{unusable[0] if unusable else absent} {advice}"))


def _with_tags(lyrics: Lyrics, tags: _Tags, refusals: list[Refused]) -> Lyrics:
    skipped = [N_("A lyric file was not used. {cause}").format(cause=each) for each in refusals]
    return lyrics.model_copy(
        update={
            "title": tags.title or lyrics.title,
            "artist": tags.artist or lyrics.artist,
            "warnings": (*lyrics.warnings, *skipped),
        }
    )
