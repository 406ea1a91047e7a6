"""Where a stream's songs are published."""
