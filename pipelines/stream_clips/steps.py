"""The work of each step. It needs the `streams` extra, so it is imported only when a step runs."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from pipelines.stream_clips import detection
from pipelines.stream_clips.inputs import FEATURE, load_audio, load_transcript, open_recording
from pipelines.stream_clips.publish_steps import publish
from pipelines.stream_clips.records import FoundSong
from pipelines.stream_clips.song_detect import ClientFor, song_detect, write_lists
from pipelines.stream_clips.states import StepName
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.tables import transcript_chunks
from resources import speech
from resources.media import cutting
from resources.media.index import index_of
from resources.progress import part_of
from resources.system import disk
from resources.system.files import safe_name, write_atomic

# A smaller unread share is only an index or a last packet, and gets no warning.
_WARN_SHARE = 0.1
chunks = transcript_chunks.c
_APPROXIMATE_CHUNK_MS = 120_000
# Cutting's rough share of the step's time. The rest is for joining.
_CUTTING_SHARE = 0.8


def work(name: StepName, client_for: ClientFor, ctx: StreamContext) -> StepResult:
    match name:
        case StepName.INGEST:
            return ingest(ctx)
        case StepName.TRANSCRIBE:
            return transcribe(ctx)
        case StepName.SONG_DETECT:
            return song_detect(ctx, client_for)
        case StepName.SPLIT:
            return split(ctx)
        case _:
            return publish(name, ctx)


def ingest(ctx: StreamContext) -> StepResult:
    """Check that the recording is usable, and extract its audio."""
    recording = open_recording(ctx, part_of(ctx.watch, 0, 0.5))
    duration_ms = load_audio(ctx, ctx.watch, recording).duration_ms
    finished = part_of(ctx.watch, 1, 1)
    unread = 1 - index_of(recording.path, finished).last_position / recording.size_bytes
    note = f"The last {unread:.0%} of the file cannot be read, so only the rest is used."
    message = note if unread > _WARN_SHARE else None
    return StepResult(values={"duration_ms": duration_ms}, message=message)


def transcribe(ctx: StreamContext) -> StepResult:
    """Transcribe the audio. Each chunk is saved, so that a kill loses one chunk at most."""
    waiting = part_of(ctx.watch, 0, 0)
    audio = load_audio(ctx, waiting)
    last_end = sa.select(sa.func.max(chunks.end_ms)).filter_by(task_id=ctx.stream.id)
    with ctx.lease.home.store.read() as tx:
        done_ms = tx.scalar(last_end) or 0
    total_ms = audio.duration_ms
    transcriber = None
    while done_ms < total_ms:
        transcriber = transcriber or speech.open_transcriber(ctx.lease.home.settings, waiting)
        end_ms = min(done_ms + _APPROXIMATE_CHUNK_MS, total_ms)
        on_progress = part_of(ctx.watch, done_ms / total_ms, end_ms / total_ms)
        chunk = transcriber.transcribe(audio, done_ms, on_progress)
        row = {
            "task_id": ctx.stream.id,
            "start_ms": chunk.start_ms,
            "end_ms": chunk.end_ms,
            "cues": [cue.model_dump(exclude_none=True) for cue in chunk.cues],
            "sound": chunk.sound.astype(FEATURE).tobytes(),
        }
        with ctx.lease.fenced() as tx:
            tx.execute(transcript_chunks.insert(), row)
        done_ms = chunk.end_ms
    path = ctx.results / "transcript.srt"
    write_atomic(path, speech.to_srt(detection.drop_hallucinations(*load_transcript(ctx))).encode())
    return StepResult(files={"transcript": path})


def split(ctx: StreamContext) -> StepResult:
    """Cut a clip for each song, and join the clips into one file.

    A cut is kept under its times in a hidden folder, and linked under its title. So a retry, or a
    person's change to one song, cuts only what is new.
    """
    songs, cuts, clips = ctx.stream.songs or (), ctx.results / ".cuts", ctx.results / "clips"
    cuts.mkdir(parents=True, exist_ok=True)
    clips.mkdir(exist_ok=True)
    _cut_missing(ctx, songs, cuts)
    paths = [path for song in songs for path in _existing_cut(song, cuts)]
    disk.require_room(ctx.results, sum(path.stat().st_size for path in paths))
    joined = cutting.join(paths, ctx.results / "songs-only", part_of(ctx.watch, _CUTTING_SHARE, 1))

    names = [
        clips / f"{number:02} {safe_name(song.title or 'Untitled')}{cut.suffix}"
        for number, (song, cut) in enumerate(zip(songs, paths, strict=True), 1)
    ]
    for old in ctx.stream.clips or ():
        old.unlink(missing_ok=True)
    ctx.checkpoint(clips=names)
    for unused in set(cuts.iterdir()) - set(paths):
        if unused.is_dir():  # The scratch folder of a cut whose worker was killed.
            shutil.rmtree(unused, ignore_errors=True)
        else:
            unused.unlink()
    done = []
    for song, cut, clip in zip(songs, paths, names, strict=True):
        _link(cut, clip)
        done.append(song.model_copy(update={"clip": clip, "clip_ms": cutting.duration_ms(cut)}))
    shutil.rmtree(ctx.scratch, ignore_errors=True)
    files = {"clips": clips, "songs_only": joined, **write_lists(ctx.results, done)}
    return StepResult(files=files, values={"songs": done})


def _cut_missing(ctx: StreamContext, songs: Sequence[FoundSong], cuts: Path) -> None:
    missing = [song for song in songs if not _existing_cut(song, cuts)]
    if not missing:
        return
    recording = open_recording(ctx, part_of(ctx.watch, 0, 0))
    total_ms, done_ms = _length(missing), 0
    needed = cutting.bytes_needed(recording, total_ms + _length(songs), part_of(ctx.watch, 0, 0))
    disk.require_room(cuts, needed)
    on_progress = part_of(ctx.watch, 0, _CUTTING_SHARE)
    for song in missing:
        before_ms, done_ms = done_ms, done_ms + _length([song])
        share = part_of(on_progress, before_ms / total_ms, done_ms / total_ms)
        cutting.cut(recording, song.start_ms, song.end_ms, cuts / _times(song), share)


def _existing_cut(song: FoundSong, cuts: Path) -> list[Path]:
    return list(cuts.glob(f"{_times(song)}.m[p4][4a]"))[:1]


def _link(cut: Path, clip: Path) -> None:
    clip.unlink(missing_ok=True)
    try:
        clip.hardlink_to(cut)
    except OSError:  # Some file systems have no links.
        shutil.copyfile(cut, clip)


def _times(song: FoundSong) -> str:
    return f"{song.start_ms}-{song.end_ms}"


def _length(songs: Sequence[FoundSong]) -> int:
    return sum(song.end_ms - song.start_ms for song in songs)
