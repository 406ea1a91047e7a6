"""Export an analysed song in each supported format.

`--help` lists the formats, so a writer and its libraries are imported only when it is used.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipelines.song_analysis.exports.timing import has_times
from pipelines.song_analysis.result import Song
from resources.errors import Refused

__all__ = ["FORMATS", "Format", "check_audio", "render", "usual_formats"]


@dataclass(frozen=True)
class Format:
    suffix: str
    description: str
    needs_times: bool = False
    needs_extra: bool = False


# No suffix is that of a lyric file alone, so an export never takes the name of its input.
FORMATS: Mapping[str, Format] = {
    "json": Format(".json", "the whole analysis, for programs"),
    "md": Format(".md", "the whole analysis, to read"),
    "lrc": Format(".bilingual.lrc", "lyrics and translation for music players"),
    "srt": Format(".bilingual.srt", "plain subtitles with the translation", needs_times=True),
    "ass": Format(".bilingual.ass", "styled subtitles with the translation", needs_times=True),
    "html": Format(".html", "a study sheet in one file, with a player if given audio"),
    "csv": Format(".vocabulary.csv", "the vocabulary, for a spreadsheet"),
    "anki": Format(".apkg", "the vocabulary as an Anki deck", needs_extra=True),
}


def usual_formats(song: Song) -> tuple[str, ...]:
    """The formats that are written after every analysis."""
    timed = has_times(song)
    return tuple(
        name
        for name, format in FORMATS.items()
        if not format.needs_extra and (timed or not format.needs_times)
    )


def check_audio(path: Path) -> None:
    """Refuse a recording that the study sheet could not play, before anything is paid for."""
    from pipelines.song_analysis.exports.sheet.audio import data_url

    data_url(path)


def render(song: Song, format: str, *, audio: Path | None = None) -> bytes:
    """The content of one export. Only the study sheet uses `audio`."""
    if format in FORMATS and FORMATS[format].needs_times and not has_times(song):
        raise Refused(
            f"'{song.title}' has no times, so it cannot be written as {format}. "
            "Analyse a timed file (LRC, SRT, VTT or ASS), or export it as lrc or html."
        )
    match format:
        case "json":
            return f"{song.model_dump_json(indent=2)}\n".encode()
        case "md":
            from pipelines.song_analysis.exports.markdown import to_markdown

            return to_markdown(song).encode()
        case "lrc":
            from pipelines.song_analysis.exports.lrc import to_lrc

            return to_lrc(song).encode()
        case "srt":
            from pipelines.song_analysis.exports.subtitles import to_srt

            return to_srt(song).encode()
        case "ass":
            from pipelines.song_analysis.exports.subtitles import to_ass

            return to_ass(song).encode()
        case "html":
            from pipelines.song_analysis.exports.sheet import to_html

            return to_html(song, audio).encode()
        case "csv":
            from pipelines.song_analysis.exports.vocabulary import to_csv, vocabulary

            return to_csv(vocabulary(song), credits=song.credits)
        case "anki":
            from pipelines.song_analysis.exports.anki import to_deck

            return to_deck(song)
    raise Refused(f"There is no format '{format}'. Choose one of: {', '.join(FORMATS)}.")
