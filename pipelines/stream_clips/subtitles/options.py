"""Works out what a submission stores about subtitles, and refuses what cannot be done."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.stream_clips.records import StreamSpec
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.tables import stream_tasks
from resources.errors import Refused, SetupError, WorkError
from resources.home import Home
from resources.translation import _

SUBTITLE_OPTIONS = {"to", "burn", "songbook_version"}


def subtitle_options(
    home: Home, stream_id: str, request: StreamRequest, songbook: Path | None
) -> dict[str, Any]:
    """Return the values for the stream's `StreamSpec`. An unset option keeps its stored value."""
    with home.store.read() as tx:
        stored = tx.scalar(sa.select(stream_tasks.c.request).filter_by(id=stream_id))
    known = StreamSpec.model_validate(stored) if stored else None
    if not (request.wants_subtitles or (known and known.to)):
        return {}
    from pipelines.stream_clips.naming.songbook import songbook_version
    from resources.languages import default_target

    if not (songbook := request.songbook or (known and known.songbook) or songbook):
        raise Refused(_("Subtitles need your lyric files. Give them as the songbook (--songbook)."))
    if request.burn:
        _require_renderer()
    # A songbook that is gone is no reason to make finished subtitles again.
    version = songbook_version(songbook) if songbook.exists() else known and known.songbook_version
    return {
        "to": request.to or (known and known.to) or default_target(home.settings.to),
        "burn": request.burn or bool(known and known.burn and not request.no_burn),
        "songbook_version": version,
    }


def _require_renderer() -> None:
    """Refuse now, and not after an hour of transcribing."""
    from resources.media.burning import require_fonts

    try:
        require_fonts("A")
    except WorkError as error:
        raise SetupError(str(error)) from None
