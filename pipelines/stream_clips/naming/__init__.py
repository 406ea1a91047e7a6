"""Names songs from the songbook, from the streamer's words, or with a model."""

from pipelines.stream_clips.naming.songbook import Songbook, check_songbook, read_songbook
from pipelines.stream_clips.naming.titles import name_songs, naming_question

__all__ = ["Songbook", "check_songbook", "name_songs", "naming_question", "read_songbook"]
