"""Naming each song from the first source that is sure: its lyrics, then the streamer's words."""

from collections.abc import Sequence

from pipelines.stream_clips.naming.announcements import Mention, coming, just_sung
from pipelines.stream_clips.naming.lyrics_match import sung_in
from pipelines.stream_clips.naming.songbook import Entry, Songbook
from pipelines.stream_clips.naming.sounds import spellings
from pipelines.stream_clips.naming.surroundings import Surroundings, surroundings
from pipelines.stream_clips.songs import Song
from resources.speech.cues import Cue

_CLOSE_TITLE = 88
# Shorter titles are too near each other for a letter to be let go.
_SHORTEST_INEXACT = 10


def name_songs(songs: Sequence[Song], cues: Sequence[Cue], songbook: Songbook | None) -> list[Song]:
    """The songs in the same order. One that has a title keeps it."""
    return [
        song if song.title else _named(song, surroundings(song, cues, songs), songbook)
        for song in songs
    ]


def _named(song: Song, words: Surroundings, songbook: Songbook | None) -> Song:
    if songbook and (versions := sung_in(words.during, songbook)):
        return song.model_copy(update=_names(versions) | {"named_by": "songbook"})
    # What is said afterwards is what was sung, and not only what was planned.
    for mentions in (just_sung(words.after), coming(words.before)):
        if names := _announced(mentions, songbook):
            return song.model_copy(update=names | {"named_by": "streamer"})
    return song


def _announced(mentions: list[Mention], songbook: Songbook | None) -> dict[str, str | None]:
    for mention in mentions:
        if songbook and (versions := _titled(mention.words, songbook)):
            return _names(versions)
    return next(({"title": mention.words} for mention in mentions if mention.is_title), {})


def _titled(words: str, songbook: Songbook) -> list[Entry]:
    """The entries whose title sounds like the words, if that is one title."""
    from rapidfuzz import fuzz, process

    titles = songbook.by_title_sound
    heard = spellings(words)
    near = [sound for sound in heard if sound in titles] or [
        title
        for sound in heard
        if len(sound) >= _SHORTEST_INEXACT
        for title, _, _ in process.extract(
            sound, list(titles), scorer=fuzz.ratio, score_cutoff=_CLOSE_TITLE
        )
    ]
    entries = [entry for sound in sorted(near) for entry in titles[sound]]
    entries = [entry for entry in entries if entry.title.casefold() == words.casefold()] or entries
    return entries if len({entry.title.casefold() for entry in entries}) == 1 else []


def _names(versions: Sequence[Entry]) -> dict[str, str | None]:
    """The plainest title, as "Song" beside "Song (live)", and the artist if they agree on one."""
    artists = {version.artist for version in versions if version.artist}
    return {
        "title": min((version.title for version in versions), key=len),
        "artist": artists.pop() if len(artists) == 1 else None,
    }
