"""Giving songs their titles: from the songbook, from the streamer's words, or by a model."""

from pipelines.stream_clips.naming.question import question_about
from pipelines.stream_clips.naming.songbook import Songbook, check_songbook, read_songbook
from pipelines.stream_clips.naming.sources import name_songs

__all__ = ["Songbook", "check_songbook", "name_songs", "question_about", "read_songbook"]
