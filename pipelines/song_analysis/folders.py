"""Find the songs in a folder: its lyric files, and one song for each track of an album."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pipelines.song_analysis import exports
from resources.errors import Refused
from resources.lyric_files import tracks


def find_songs(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to submit, and the tracks that have no lyrics.

    A track stands for the lyric files beside it. Hidden files and our own exports are left out.
    """
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    lyric_files = [path for path in files if _is_lyric_file(path)]
    named = set(map(tracks.track_name, lyric_files))
    audio = list(filter(tracks.is_audio, files))
    wordless = [p for p in audio if tracks.track_name(p) not in named and not _has_lyrics(p)]
    return list(one_per_track(sorted({*lyric_files, *audio} - {*wordless}))), wordless


def one_per_track(paths: Sequence[Path]) -> Iterator[Path]:
    """Leave out the lyric files whose track is among `paths`."""
    names = {tracks.track_name(path) for path in paths if tracks.is_audio(path)}
    for path in paths:
        if not (tracks.track_name(path) in names and tracks.has_lyrics_format(path)):
            yield path


def _is_lyric_file(path: Path) -> bool:
    # Our JSON export is told from LRCLIB's by its content.
    ours = tuple({format.suffix for format in exports.FORMATS.values()} - {".json"})
    return not path.name.lower().endswith(ours) and tracks.has_lyrics_format(path)


def _has_lyrics(track: Path) -> bool:
    try:
        tracks.read_track(track)
    except Refused as refusal:
        return not isinstance(refusal, tracks.NoLyrics)  # Any other is reported on submission.
    return True
