"""Joining the fragments that a recorder made of one stream."""

from collections.abc import Sequence
from pathlib import Path

from resources.media.assembling import concatenate
from resources.media.probing import Recording
from resources.progress import ProgressCallback, ignore_progress


def join_fragments(
    recordings: Sequence[Recording], stem: Path, on_progress: ProgressCallback = ignore_progress
) -> Path:
    """One `.mp4`, or `.m4a` for sound alone, with no pause between the fragments."""
    return concatenate([recording.path for recording in recordings], stem, on_progress)
