"""Names songs from the songbook, from the streamer's words, from the chat, or with a model."""
