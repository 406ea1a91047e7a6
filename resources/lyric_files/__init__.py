"""Read lyric files: LRC, SRT, WebVTT, ASS/SSA and plain text."""

from resources.lyric_files.limits import MAX_BYTES
from resources.lyric_files.lyrics import LyricFormat, LyricLine, Lyrics, SetAside, WrittenReading
from resources.lyric_files.reader import SUFFIXES, read_bytes, read_file
from resources.lyric_files.text_files import Decoded, decode, decode_file

__all__ = [
    "MAX_BYTES",
    "SUFFIXES",
    "Decoded",
    "LyricFormat",
    "LyricLine",
    "Lyrics",
    "SetAside",
    "WrittenReading",
    "decode",
    "decode_file",
    "read_bytes",
    "read_file",
]
