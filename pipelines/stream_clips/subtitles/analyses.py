"""What the `subtitles` step needs from song analysis, and which analyses each stream uses.

Pipelines do not import each other, so `sensors/song_links.py` provides the `SongAnalyser`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item
from pipelines.core.scheduling import clear_delay
from pipelines.core.views import Status
from pipelines.stream_clips import lifecycle
from pipelines.stream_clips.states import StepName, StreamState, StreamStepState
from pipelines.stream_clips.tables import stream_steps, subtitled_songs
from resources.alignment import Alignment, Line
from resources.home import Home
from resources.lyric_files.lyrics import Lyrics

# Why the step waits: its songs are at work, or one that is to be burnt in waits or has stopped.
ANALYSING = "analysing_songs"
SONG_WAITS = "song_waits"
SONG_STOPPED = "song_stopped"


@dataclass(frozen=True)
class Analysis:
    """A song's analysis as it stands. `version` changes with all that its subtitles show.

    `render` takes the lines' times and the picture's size, and returns each format's text.
    """

    status: Status
    version: str
    # Every line is analysed. A song can be usable without that, once it has run to its end.
    is_complete: bool
    is_usable: bool
    language: str
    lines: Sequence[Line]
    render: Callable[[Alignment, tuple[int, int] | None], Mapping[str, str]]

    @property
    def is_at_work(self) -> bool:
        return self.status.is_active and self.status.hold is None


class SongAnalyser(Protocol):
    def submit(self, home: Home, lyrics: Lyrics, file: Path, to: str, model: str | None) -> str:
        """Queue the song unless it exists, and return its id."""

    def retry(self, home: Home, song_id: str) -> None: ...

    def look(self, tx: sa.Connection, song_id: str) -> Analysis | None:
        """Return the song's analysis, or None if a person has deleted the song."""


def look_at(tx: sa.Connection, analyser: SongAnalyser, ids: Sequence[str]) -> dict[str, Analysis]:
    return {song_id: found for song_id in ids if (found := analyser.look(tx, song_id))}


def wake_if_needed(tx: sa.Connection, item: Item, analyser: SongAnalyser) -> bool:
    """Make the step due if the songs that it waits for are done, or if one has changed since."""
    stream = items.lock(tx, item)
    is_stopped = stream.state == StreamState.FAILED_MANUAL and stream.reason != SONG_STOPPED
    if stream.claim_token or is_stopped:
        return False
    step_id = lifecycle.step_id(item.id, StepName.SUBTITLES)
    step = tx.execute(stream_steps.select().filter_by(id=step_id)).one()
    its = tx.execute(subtitled_songs.select().filter_by(task_id=item.id))
    links = {link.song_id: link for link in its}
    analyses = look_at(tx, analyser, list(links))
    if any(each.is_at_work for each in analyses.values()):
        return False
    if step.state == StreamStepState.SUCCEEDED:
        is_due = False
        for song_id, now in analyses.items():
            is_due |= now.is_usable and now.version != links[song_id].version
            seen = subtitled_songs.update().filter_by(task_id=item.id, song_id=song_id)
            tx.execute(seen, {"seen_at": now.status.updated_at})
    elif step.reason in (SONG_WAITS, SONG_STOPPED):
        is_due = len(analyses) == len(links) and all(each.is_usable for each in analyses.values())
    else:
        is_due = step.reason == ANALYSING
    if is_due:
        tx.execute(stream_steps.update().filter_by(id=step_id), {"reason": None, "message": None})
        lifecycle.reopen(tx, item.id, StepName.SUBTITLES)
        lifecycle.save(tx, item.id, pause=None)
        clear_delay(tx, item.id)
        items.dispatch_again(tx, item)
    return is_due
