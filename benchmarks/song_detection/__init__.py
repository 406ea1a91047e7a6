"""Fitting the song detector, and measuring it. See docs/song-detection.md."""
