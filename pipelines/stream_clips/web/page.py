"""What a stream's page shows: its clips, the editor's data, its posts and its steps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
from starlette.requests import Request

from pipelines.core.views import Status
from pipelines.core.web import Fields, ItemPage
from pipelines.core.web.pages import home_of
from pipelines.stream_clips import review
from pipelines.stream_clips.commands import LOST_RECORDING
from pipelines.stream_clips.doubts import DOUBT_WORDS
from pipelines.stream_clips.publishing import is_all_on_bilibili, release_of
from pipelines.stream_clips.records import FoundSong, Stream
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.states import RUN_ORDER, StepName
from pipelines.stream_clips.tables import subtitled_songs
from pipelines.stream_clips.web import media
from pipelines.stream_clips.web.forms import MoveRequest
from resources.digest import digest
from resources.errors import WorkError
from resources.settings import Settings
from resources.translation import _

_FOR_THE_EDITOR = {"start_ms", "end_ms", "title", "artist", "confidence", "doubts"}


@dataclass(frozen=True)
class Clip:
    """A clip's file. It has no `song` once the list has changed, and no `version` if it is gone."""

    number: int
    path: Path
    song: FoundSong | None
    version: str | None


class StreamPage(ItemPage):
    failed_states = ("failed_manual", "failed_retryable")

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
        stream = Stream.load(tx, item["id"])
        listed = review.current_set_list(stream)
        songs = subtitled_songs.select().filter_by(task_id=stream.id, is_complete=False)
        return {
            "stream_steps": sorted(item["steps"], key=lambda step: RUN_ORDER.index(step["name"])),
            "clips": _clips(stream),
            "lost_files": [
                s.path for s in stream.request.sources if not media.file_version(s.path)
            ],
            "unfinished_lyrics": [row.song_id for row in tx.execute(songs)],
            "has_song_videos": _has_song_videos(stream),
            "posting": _posting(stream, home_of(request).settings),
            "listed": listed,
            "is_unapproved": listed and review.is_unapproved(stream, listed),
            "songs": listed and [song.model_dump(include=_FOR_THE_EDITOR) for song in listed.songs],
            "recording": _recording(stream),
            "longest_name": review.LONGEST_NAME,
            "place_field": MoveRequest.inputs()[0],
            "lost_recording": LOST_RECORDING,
            "options": {each.name: each for each in StreamRequest.inputs()},
        }

    def step_name(self, item: Fields, key: str) -> str:
        return step_labels().get(key, key)

    def cancel_effect(self, status: Status) -> str:
        return _(
            "It stops, and nothing more is cut or posted. Finished steps, clips and videos that "
            "are on Bilibili already are kept, and a retry does the rest."
        )

    def delete_effect(self, status: Status) -> str:
        return _(
            "Its transcript, its list of songs and the clips on this page are removed for good. "
            "The recording, the clips in your library folder and videos on Bilibili all stay."
        )


def step_labels() -> dict[str, str]:
    return {
        StepName.INGEST: _("Reading the recording"),
        StepName.TRANSCRIBE: _("Transcribing"),
        StepName.SONG_DETECT: _("Finding the songs"),
        StepName.SPLIT: _("Cutting the clips"),
        StepName.SUBTITLES: _("Making subtitles"),
        StepName.PUBLISH: _("Saving or posting the clips"),
        StepName.COMMENT: _("Writing the set list"),
        StepName.COLLECTION_B: _("Adding the songs to a collection"),
        StepName.COLLECTION_A: _("Adding the full stream to a collection"),
    }


def _clips(stream: Stream) -> list[Clip]:
    songs = {song.clip: song for song in stream.songs or ()}
    clips = []
    for number, path in media.clips_of(stream).items():
        found = media.file_version(path)
        clips.append(Clip(number, path, songs.get(path), found and digest(found[1:])))
    return clips


def _recording(stream: Stream) -> Fields:
    """Return what the editor needs of the recording. `version` changes with a new detection."""
    stretches = [(each.start_ms, each.end_ms, each.sound) for each in stream.timeline or ()]
    return {
        "id": stream.id,
        "version": digest(stream.request.sound_track, stream.duration_ms, stretches),
        "duration": stream.duration_ms,
        "stretches": stretches,
        "leftOut": [{**m.model_dump(), "message": _(m.words)} for m in stream.left_out or ()],
        "doubtWords": {code: _(words) for code, words in DOUBT_WORDS.items()},
        "pieceMs": media.SOUND_MS,
        "videoMs": media.VIDEO_MS,
        "shortest": review.SHORTEST_MS,
    }


def _has_song_videos(stream: Stream) -> bool:
    return bool(stream.journals.get("bilibili", {}).get("songs"))


def _posting(stream: Stream, settings: Settings) -> Literal["public", "private", "done"] | None:
    """Return what approving would do on Bilibili. If that cannot be told, assume the most."""
    if "bilibili" not in stream.destinations:
        return None
    if is_all_on_bilibili(stream) and not _has_song_videos(stream):
        return "done"
    from resources.publishers.bilibili.metadata import options_for

    try:
        return "private" if options_for(settings.bilibili, release_of(stream)).private else "public"
    except WorkError:
        return "public"
