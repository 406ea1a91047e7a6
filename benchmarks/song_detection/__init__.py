"""Fitting the song detector, and measuring it. See docs/internals/song-detection.md."""
