"""Names songs that were found earlier, once there is a new songbook or a new transcript."""

from collections.abc import Callable
from dataclasses import replace

from pipelines.stream_clips.doubts import DoubtCode
from pipelines.stream_clips.inputs import load_chat, load_songbook, load_transcript, open_timeline
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.records import FoundSong
from pipelines.stream_clips.step_record import StreamContext
from resources.progress import part_of


def named_again(ctx: StreamContext, warn: Callable[[str], None]) -> StreamContext:
    """Store better titles, if there are any, and return the context with them. No cut changes."""
    stream, songs = ctx.stream, ctx.stream.songs or ()
    if not any(song.is_open_to_naming for song in songs):
        return ctx
    songbook = load_songbook(stream, warn)
    chat = load_chat(open_timeline(stream, part_of(ctx.watch, 0, 0)), warn)
    blank = [_without_name(song) if song.is_open_to_naming else song for song in songs]
    renamed = []
    for old, new in zip(
        songs, name_songs(blank, load_transcript(ctx)[0], songbook, chat), strict=True
    ):
        # A person may have deleted the title that is heard again now.
        is_better = new.title and (not old.asked or (songbook and songbook.titled(new.title)))
        renamed.append(FoundSong(**new.model_dump()) if is_better else old)
    if renamed == list(songs):
        return ctx
    if (listed := ctx.results / "songs.txt").exists():  # The step writes a new one.
        listed.replace(listed.with_stem("songs-before-naming"))
    ctx.checkpoint(songs=renamed)
    return replace(ctx, stream=stream.model_copy(update={"songs": tuple(renamed)}))


def _without_name(song: FoundSong) -> FoundSong:
    doubts = tuple(doubt for doubt in song.doubts if doubt.code != DoubtCode.TITLE_UNSURE)
    return song.model_copy(update={"title": None, "named_by": None, "doubts": doubts})
