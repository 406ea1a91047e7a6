"""Read lyric files: LRC, SRT, WebVTT, ASS/SSA, TTML, QRC, KRC, LRCLIB's JSON and plain text."""

from resources.lyric_files.reader import SUFFIXES, read_bytes, read_file
from resources.lyric_files.text_files import MAX_BYTES, decode, decode_file

__all__ = ["MAX_BYTES", "SUFFIXES", "decode", "decode_file", "read_bytes", "read_file"]
