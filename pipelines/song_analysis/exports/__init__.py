"""Export an analysed song in each supported format.

`--help` lists the formats, so a writer that needs a library is imported only when it is used.
"""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipelines.song_analysis.exports.lrc import to_lrc
from pipelines.song_analysis.exports.markdown import to_markdown
from pipelines.song_analysis.exports.options import DEFAULTS, ExportOptions
from pipelines.song_analysis.exports.text import has_times, word_key
from pipelines.song_analysis.result import Song
from resources.errors import Refused
from resources.translation import N_, _

MAX_AUDIO_MB = 60

# The content decides, since a browser does not care what the file was called.
_SIGNATURES = {
    "audio/aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "audio/mpeg": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/mp4": rb"....ftyp",
    "audio/ogg": rb"OggS",
    "audio/flac": rb"fLaC",
    "audio/wav": rb"RIFF....WAVE",
    "audio/webm": rb"\x1a\x45\xdf\xa3",
}
_CONVERT = N_("Convert it, for example with: ffmpeg -i FILE song.mp3")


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


def used_options(song: Song, format: str, options: ExportOptions) -> ExportOptions:
    """Return the part of `options` that changes this export, which is all that need be stored."""
    if format not in ("csv", "anki"):
        return ExportOptions(rows=options.rows)
    sung = {word_key(word.base or word.surface) for line in song.lines for word in line.words}
    return ExportOptions(known=options.known & sung, function_words=options.function_words)


def render(
    song: Song, format: str, *, audio: Path | None = None, options: ExportOptions = DEFAULTS
) -> bytes:
    """The content of one export. The study sheet and the deck use `audio`."""
    if format in FORMATS and FORMATS[format].needs_times and not has_times(song):
        raise Refused(
            f"'{song.title}' has no times, so it cannot be written as {format}. "
            "Analyse a timed file (LRC, SRT, VTT or ASS), add --audio FILE --align, "
            "or export it as lrc or html."
        )
    match format:
        case "json":
            return f"{song.model_dump_json(indent=2)}\n".encode()
        case "md":
            return to_markdown(song).encode()
        case "lrc":
            return to_lrc(song, options.rows).encode()
        case "srt" | "ass":
            from pipelines.song_analysis.exports.subtitles import to_ass, to_srt

            return (to_srt if format == "srt" else to_ass)(song, options.rows).encode()
        case "html":
            from pipelines.song_analysis.exports.sheet import to_html

            return to_html(song, audio_url(audio) if audio else None).encode()
        case "csv":
            from pipelines.song_analysis.exports.vocabulary import COLUMNS, to_csv, vocabulary

            return to_csv(COLUMNS, vocabulary(song, options), song.credits)
        case "anki":
            from pipelines.song_analysis.exports.anki import to_deck

            return to_deck(song, options, audio)
    raise Refused(f"There is no format '{format}'. Choose one of: {', '.join(FORMATS)}.")


def audio_url(path: Path) -> str:
    """Return a recording as a data URL, or refuse one that the study sheet could not play."""
    limit = MAX_AUDIO_MB * 1_000_000
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise Refused(
            f"The audio file {path} cannot be read: {error.strerror}. Check the path of --audio."
        ) from error
    if len(content) > limit:
        raise Refused(
            _(
                "{name} is over the {n} MB that a sheet can hold. {advice}",
                name=path,
                n=MAX_AUDIO_MB,
                advice=_(_CONVERT),
            )
        )
    return f"data:{audio_type(content, path)};base64,{base64.b64encode(content).decode()}"


def audio_type(content: bytes, name: object) -> str:
    """Return the media type that a file's first bytes show, or refuse the file as `name`."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return media_type
    raise Refused(
        _(
            "{name} is not audio that a browser plays (MP3, M4A, AAC, Ogg, FLAC, WAV or WebM). "
            "{advice}",
            name=name,
            advice=_(_CONVERT),
        )
    )
