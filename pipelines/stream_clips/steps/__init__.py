"""The work of each step. It needs the `streams` extra, so ops import it only when they run."""
