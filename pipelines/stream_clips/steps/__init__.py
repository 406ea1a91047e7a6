"""What each step does. They need the `streams` extra, so ops import them when they run."""
