"""Names songs from the songbook, from the streamer's words, or with a model."""
