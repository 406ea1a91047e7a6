"""Publish a stream's songs to a folder or to Bilibili."""
