"""A song's subtitles for a performance of it, which has times of its own."""

from pipelines.song_analysis import exports, timing
from pipelines.song_analysis.exports.text import translation
from pipelines.song_analysis.result import Song
from resources.alignment import Alignment
from resources.digest import digest


def subtitles(song: Song, found: Alignment, size: tuple[int, int] | None) -> dict[str, str]:
    """Return the text of the ASS, SRT and LRC files for a picture of this size."""
    from pipelines.song_analysis.exports.karaoke import to_karaoke_ass

    timed = timing.with_alignment(song, found)
    plain = {format: exports.render(timed, format).decode() for format in ("srt", "lrc")}
    return {"ass": to_karaoke_ass(timed, size), **plain}


def version(song: Song) -> str:
    """Return a hash of all that the subtitles show."""
    lines = [
        (line.text, translation(line), [(word.surface, word.reading) for word in line.words])
        for line in song.lines
    ]
    return digest(song.title, song.artist, lines)


def has_every_line(song: Song) -> bool:
    """Whether each line has its words, and its translation if there is a model."""
    return all(line.words and (line.translation or not song.model) for line in song.lines)
