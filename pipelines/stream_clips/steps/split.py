"""The `split` step: cuts a clip for each song, and joins them into one file.

A cut is kept under its times in a hidden folder, and linked under its title. So a retry, or a
person's change to one song, cuts only what is new.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from pipelines.stream_clips.records import FoundSong
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.steps.ingest import clear_scratch, open_recording
from pipelines.stream_clips.steps.song_detect import write_lists
from resources.media import cutting
from resources.progress import part_of
from resources.system import disk
from resources.system.files import safe_name

# Cutting's rough share of the step's time. The rest is for joining.
_CUTTING_SHARE = 0.8


def split(ctx: StreamContext) -> StepResult:
    songs, cuts, clips = ctx.stream.songs or (), ctx.results / ".cuts", ctx.results / "clips"
    cuts.mkdir(parents=True, exist_ok=True)
    clips.mkdir(exist_ok=True)
    _cut_missing(ctx, songs, cuts)
    paths = [path for song in songs for path in _existing_cut(song, cuts)]
    disk.require_room(ctx.results, sum(path.stat().st_size for path in paths))
    joined = cutting.join(paths, ctx.results / "songs-only", part_of(ctx.watch, _CUTTING_SHARE, 1))

    names = [
        clips / f"{track_name(number, song)}{cut.suffix}"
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
    clear_scratch(ctx)
    files = {"clips": clips, "songs_only": joined, **write_lists(ctx.results, done)}
    return StepResult(files=files, values={"songs": done})


def track_name(number: int, song: FoundSong) -> str:
    return f"{number:02} {safe_name(song.title or 'Untitled')}"


def _cut_missing(ctx: StreamContext, songs: Sequence[FoundSong], cuts: Path) -> None:
    missing = [song for song in songs if not _existing_cut(song, cuts)]
    if not missing:
        return
    recording = open_recording(ctx, part_of(ctx.watch, 0, 0))
    total_ms, done_ms = _length(missing), 0
    disk.require_room(
        cuts, cutting.bytes_needed(recording, total_ms + _length(songs), part_of(ctx.watch, 0, 0))
    )
    on_progress = part_of(ctx.watch, 0, _CUTTING_SHARE)
    for song in missing:
        share = part_of(
            on_progress, done_ms / total_ms, (done_ms := done_ms + _length([song])) / total_ms
        )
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
