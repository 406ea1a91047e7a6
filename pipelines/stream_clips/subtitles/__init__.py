"""Subtitles on clips: each song's analysed lyrics, timed to its performance."""
