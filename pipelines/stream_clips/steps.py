"""The work of each step. It needs the `streams` extra, so it is imported only when a step runs."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from pipelines.stream_clips import damage, detection, lifecycle
from pipelines.stream_clips.inputs import FEATURE, load_audio, load_transcript, open_timeline
from pipelines.stream_clips.publish_steps import publish
from pipelines.stream_clips.records import FoundSong, Stream, cut_name, existing_cut
from pipelines.stream_clips.song_detect import ClientFor, song_detect, write_lists
from pipelines.stream_clips.states import StepName
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.subtitles.analyses import SongAnalyser
from pipelines.stream_clips.subtitles.step import subtitles
from pipelines.stream_clips.tables import transcript_chunks
from resources import speech
from resources.limits.audio_meter import AudioMeter
from resources.media import cutting, tagging
from resources.media.loudness import SoundEffects
from resources.progress import part_of
from resources.system import disk
from resources.system.files import link_or_copy, safe_name, write_atomic

chunks = transcript_chunks.c
_APPROXIMATE_CHUNK_MS = 120_000
# Cutting's rough share of the step's time. The rest is for joining.
_CUTTING_SHARE = 0.8


def work(
    name: StepName, client_for: ClientFor, analyser: SongAnalyser, ctx: StreamContext
) -> StepResult:
    match name:
        case StepName.INGEST:
            return ingest(ctx)
        case StepName.TRANSCRIBE:
            return transcribe(ctx)
        case StepName.SONG_DETECT:
            return song_detect(ctx, client_for)
        case StepName.SPLIT:
            return split(ctx)
        case StepName.SUBTITLES:
            return subtitles(ctx, analyser)
        case _:
            return publish(name, ctx)


def ingest(ctx: StreamContext) -> StepResult:
    """Check that the recording is usable, and extract its audio.

    It runs again for another sound track or language, so it first drops the old sound.
    """
    shutil.rmtree(ctx.scratch, ignore_errors=True)
    duration_ms = load_audio(ctx, ctx.watch).duration_ms
    notes = damage.notes(open_timeline(ctx.stream, part_of(ctx.watch, 1, 1)))
    if ctx.stream.songs == ():
        (ctx.results / "songs.txt").unlink(missing_ok=True)
        with ctx.lease.fenced() as tx:
            lifecycle.save(tx, ctx.stream.id, songs=None)
    return StepResult(values={"duration_ms": duration_ms}, message=" ".join(notes) or None)


def transcribe(ctx: StreamContext) -> StepResult:
    """Transcribe the audio. Each chunk is saved, so that a kill loses one chunk at most."""
    waiting = part_of(ctx.watch, 0, 0)
    audio = load_audio(ctx, waiting)
    last_end = sa.select(sa.func.max(chunks.end_ms)).filter_by(task_id=ctx.stream.id)
    with ctx.lease.home.store.read() as tx:
        done_ms = tx.scalar(last_end) or 0
    total_ms = audio.duration_ms
    transcriber, meter = None, AudioMeter(ctx.lease)
    settings, language = ctx.lease.home.settings, ctx.stream.request.language
    while done_ms < total_ms:
        transcriber = transcriber or speech.open_transcriber(settings, waiting, language, meter)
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
            meter.settle(tx)
        done_ms = chunk.end_ms
    path = ctx.results / "transcript.srt"
    write_atomic(path, speech.to_srt(detection.drop_hallucinations(*load_transcript(ctx))).encode())
    return StepResult(files={"transcript": path})


def split(ctx: StreamContext) -> StepResult:
    """Cut a clip for each song, and join the clips into one file.

    A cut is kept under its times and options in a hidden folder, and linked under its title. So a
    retry, or a person's change to one song, cuts only what is new.
    """
    songs, cuts, clips = ctx.stream.songs or (), ctx.results / ".cuts", ctx.results / "clips"
    request, audio = ctx.stream.request, ctx.results / "audio"
    cuts.mkdir(parents=True, exist_ok=True)
    clips.mkdir(exist_ok=True)
    _cut_missing(ctx, songs, cuts)
    paths = [path for song in songs for path in existing_cut(song, request, cuts)]
    disk.require_room(ctx.results, sum(path.stat().st_size for path in paths))
    joined = cutting.join(paths, ctx.results / "songs-only", part_of(ctx.watch, _CUTTING_SHARE, 1))

    done = []
    for number, (song, cut) in enumerate(zip(songs, paths, strict=True), 1):
        name = f"{number:02} {safe_name(song.title or 'Untitled')}"
        made = {
            "clip": clips / f"{name}{cut.suffix}",
            "clip_ms": cutting.duration_ms(cut),
            "audio": request.audio_format and audio / f"{name}.{request.audio_format}",
            "subtitles": {},
            "burnt_file": None,
        }
        done.append(song.model_copy(update=made))
    for old in ctx.stream.clips or ():
        old.unlink(missing_ok=True)
    ctx.checkpoint(clips=[path for song in done for path in (song.clip, song.audio) if path])
    for song, cut in zip(done, paths, strict=True):  # At once, since a page may be showing them.
        assert song.clip
        link_or_copy(cut, song.clip)
    for unused in set(cuts.iterdir()) - set(paths):
        if unused.is_dir():  # The scratch folder of a cut whose worker was killed.
            shutil.rmtree(unused, ignore_errors=True)
        else:
            unused.unlink()
    for number, (song, cut) in enumerate(zip(done, paths, strict=True), 1):
        if song.audio:
            tags = _audio_tags(ctx.stream, song, number)
            tagging.export_audio(cut, song.audio, tags, part_of(ctx.watch, 1, 1))
    shutil.rmtree(ctx.scratch, ignore_errors=True)
    files = {"clips": clips, "songs_only": joined, **write_lists(ctx.results, done)}
    files |= {"audio": audio} if request.audio_format else {}
    return StepResult(files=files, values={"songs": done})


def _cut_missing(ctx: StreamContext, songs: Sequence[FoundSong], cuts: Path) -> None:
    request = ctx.stream.request
    missing = [song for song in songs if not existing_cut(song, request, cuts)]
    if not missing:
        return
    timeline = open_timeline(ctx.stream, part_of(ctx.watch, 0, 0))
    total_ms, done_ms = _length(missing), 0
    disk.require_room(cuts, cutting.bytes_needed(timeline, total_ms + _length(songs)))
    on_progress = part_of(ctx.watch, 0, _CUTTING_SHARE)
    padding_ms = round((request.padding or 0) * 1000)
    effects = SoundEffects(request.loudness or 0, request.fade or 0)
    for song in missing:
        before_ms, done_ms = done_ms, done_ms + _length([song])
        share = part_of(on_progress, before_ms / total_ms, done_ms / total_ms)
        start_ms, end_ms = song.start_ms - padding_ms, song.end_ms + padding_ms
        cutting.cut(timeline, start_ms, end_ms, cuts / cut_name(song, request), share, effects)


def _audio_tags(stream: Stream, song: FoundSong, number: int) -> dict[str, str]:
    origin = stream.request.origin
    tags = {
        "title": song.title,
        "artist": origin.streamer,
        "composer": song.artist,
        "album": stream.title,
        "date": origin.started_at and origin.started_at.date().isoformat(),
        "track": f"{number}/{len(stream.songs or ())}",
    }
    return {name: text for name, text in tags.items() if text}


def _length(songs: Sequence[FoundSong]) -> int:
    return sum(song.end_ms - song.start_ms for song in songs)
