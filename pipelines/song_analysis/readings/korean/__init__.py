"""Korean words, their dictionary forms, and Revised Romanization."""

from pipelines.song_analysis.readings.korean.sounds import romanize

__all__ = ["romanize"]
