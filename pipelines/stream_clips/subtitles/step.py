"""The `subtitles` step: has each clip's lyrics analysed, times them, and writes or burns them.

Alignments and burnt clips are kept in a hidden folder, under a hash of their inputs. So a retry,
a corrected line or one new cut does only what is new.
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from pipelines.stream_clips import approval
from pipelines.stream_clips.doubts import ABOUT_SUBTITLES, Doubt, DoubtCode
from pipelines.stream_clips.inputs import load_transcript
from pipelines.stream_clips.naming.songbook import lyrics_of, read_songbook
from pipelines.stream_clips.naming.titles import lyrics_entry, surroundings
from pipelines.stream_clips.records import FoundSong, existing_cut
from pipelines.stream_clips.song_detect import write_lists
from pipelines.stream_clips.step_record import NeedsApproval, StepResult, StreamContext
from pipelines.stream_clips.subtitles import analyses
from pipelines.stream_clips.subtitles.analyses import Analysis, SongAnalyser
from pipelines.stream_clips.tables import subtitled_songs
from resources import alignment, clock
from resources.digest import digest
from resources.errors import NotYet, Refused, WorkError
from resources.frozen import Frozen
from resources.media import burning, cutting
from resources.progress import ProgressCallback, part_of
from resources.store.database import insert_if_new
from resources.system import disk
from resources.system.files import link_or_copy, write_atomic

# A wait for songs ends as soon as they are done. This is how long it lasts if nothing ends it.
_WAIT_SECONDS = 300
_ALIGNING_SHARE_WITH_BURN = 0.4
_JOINING_SHARE = 0.05


class _StoredAlignment(Frozen):
    """`found` is None if the lyrics were not heard in the clip."""

    found: alignment.Alignment | None


def subtitles(ctx: StreamContext, analyser: SongAnalyser) -> StepResult:
    if not ctx.stream.request.to:  # A release without subtitles has stored the request again.
        return StepResult()
    songs = _with_song_ids(ctx, analyser)
    ctx.checkpoint(songs=songs)
    analysed = _finished_analyses(ctx, analyser, songs)
    burns = ctx.stream.request.burn
    aligning = _ALIGNING_SHARE_WITH_BURN if burns else 1
    songs = [
        _subtitled(ctx, song, analysed.get(song.song_id or ""), watch)
        for song, watch in zip(songs, _shares(ctx.watch, 0, aligning, len(songs)), strict=True)
    ]
    ctx.checkpoint(songs=songs)
    if burns:
        ctx = replace(ctx, stream=ctx.stream.model_copy(update={"songs": tuple(songs)}))
        if approval.doubtful_subtitles(ctx.stream):
            write_lists(ctx.results, songs)
            raise NeedsApproval
        shares = _shares(ctx.watch, aligning, 1 - _JOINING_SHARE, len(songs))
        songs = [_burnt(ctx, song, watch) for song, watch in zip(songs, shares, strict=True)]
        _join(ctx, songs)
    _delete_unused(ctx, songs)
    with ctx.lease.fenced() as tx:
        for song_id, analysis in analysed.items():
            used = subtitled_songs.update().filter_by(task_id=ctx.stream.id, song_id=song_id)
            version = analysis.version if analysis.is_usable else None
            tx.execute(used, {"version": version, "seen_at": analysis.status.updated_at})
    files = write_lists(ctx.results, songs)
    return StepResult(files=files, values={"songs": songs}, message=_summary(songs))


def _with_song_ids(ctx: StreamContext, analyser: SongAnalyser) -> list[FoundSong]:
    """Submit the lyrics of each titled song. One whose file is gone keeps its earlier analysis."""
    request, songs = ctx.stream.request, ctx.stream.songs or ()
    assert request.songbook and request.to
    try:
        songbook = read_songbook(request.songbook)
    except Refused:
        if any(song.song_id for song in songs):
            return list(songs)
        raise
    cues, found = load_transcript(ctx)[0], []
    for song in songs:
        ctx.watch(0)
        if entry := lyrics_entry(song, surroundings(song, cues).during, songbook):
            lyrics, file = lyrics_of(entry)
            song_id = analyser.submit(ctx.lease.home, lyrics, file, request.to, request.model)
            song = song.model_copy(update={"song_id": song_id})
        found.append(song)
    return found


def _finished_analyses(
    ctx: StreamContext, analyser: SongAnalyser, songs: Sequence[FoundSong]
) -> dict[str, Analysis]:
    """Return the songs' analyses by id, or raise if the step has to wait for one."""
    home, ids = ctx.lease.home, list(dict.fromkeys(song.song_id for song in songs if song.song_id))
    mine = subtitled_songs.c.task_id == ctx.stream.id
    with ctx.lease.fenced() as tx:
        tx.execute(subtitled_songs.delete().where(mine, subtitled_songs.c.song_id.not_in(ids)))
        known = analyses.look_at(tx, analyser, ids)
        for song_id, analysis in known.items():
            # Another stream may have left the song failed. A cancel or a wait stands.
            retry = not analysis.status.is_active and analysis.status.needs_person
            link = {"task_id": ctx.stream.id, "song_id": song_id, "is_complete": False}
            insert_if_new(tx, subtitled_songs, link | {"retry": retry})
        to_retry = tx.scalars(
            sa.select(subtitled_songs.c.song_id).where(mine).filter_by(retry=True)
        )
        retried = [song_id for song_id in to_retry if song_id in known]
    for song_id in retried:
        analyser.retry(home, song_id)
    with ctx.lease.fenced() as tx:
        found = analyses.look_at(tx, analyser, ids)
        for song_id, analysis in found.items():
            link_row = subtitled_songs.update().where(mine).filter_by(song_id=song_id)
            tx.execute(link_row, {"retry": False, "is_complete": analysis.is_complete})
    if at_work := [each.status.title for each in found.values() if each.is_at_work]:
        message = f"It continues as soon as these lyrics are analysed: {', '.join(at_work)}."
        raise NotYet(analyses.ANALYSING, message, _WAIT_SECONDS)
    if ctx.stream.request.burn:
        _require_usable(found.values())
    return found


def _require_usable(found: Iterable[Analysis]) -> None:
    unusable = [each for each in found if not each.is_usable]
    times = [(each.status.hold and each.status.hold.until, each) for each in unusable]
    for until, analysis in sorted(times, key=lambda pair: pair[0] is not None):
        message = f"Nothing is published until the subtitles are burnt in. {_why_not(analysis)}"
        if until:
            seconds = max((until - clock.now()).total_seconds(), 0) + _WAIT_SECONDS
            raise NotYet(analyses.SONG_WAITS, message, seconds)
        action = "`backline retry {id}` tries the song again. Or submit it again with --no-burn."
        raise WorkError(analyses.SONG_STOPPED, message, next_action=action)


def _why_not(analysis: Analysis) -> str:
    status = analysis.status
    verb = "waits" if status.hold else "has stopped"
    return f"The analysis of {status.title} ({status.item.id}) {verb}. {status.summary}"


def _subtitled(
    ctx: StreamContext, song: FoundSong, analysis: Analysis | None, watch: ProgressCallback
) -> FoundSong:
    """Write the song's subtitles beside its clip, or note why it has none."""
    doubts = tuple(doubt for doubt in song.doubts if doubt.code not in ABOUT_SUBTITLES)
    song = song.model_copy(update={"doubts": doubts, "subtitles": {}, "subtitles_note": None})
    if analysis is None or not analysis.is_usable:
        note = _why_not(analysis) if analysis else "The songbook has no lyrics for it."
        return song.model_copy(update={"subtitles_note": note})
    if (song.clip_ms or 0) >= alignment.MAX_MINUTES * 60_000:
        note = f"A clip of over {alignment.MAX_MINUTES} minutes is too long to be timed."
        doubt = Doubt(code=DoubtCode.LYRICS_NOT_HEARD, at_ms=song.start_ms)
        return song.with_doubts(doubt).model_copy(update={"subtitles_note": note})
    cut = _cut(ctx, song)
    if (found := _aligned(ctx, cut, analysis, watch)) is None:
        doubt = Doubt(code=DoubtCode.LYRICS_NOT_HEARD, at_ms=song.start_ms)
        return song.with_doubts(doubt).model_copy(update={"subtitles_note": doubt.words})
    if found.is_poor:
        first = next(line for line in found.lines if line and line.timing == "estimated")
        padding_ms = round((ctx.stream.request.padding or 0) * 1000)
        at_ms = max(song.start_ms - padding_ms, 0) + first.start_ms
        song = song.with_doubts(Doubt(code=DoubtCode.POOR_ALIGNMENT, at_ms=at_ms))
    if not analysis.is_complete:
        song = song.with_doubts(Doubt(code=DoubtCode.UNTRANSLATED_LINES, at_ms=song.start_ms))
    texts = analysis.render(found, burning.picture_size(cut))
    return song.model_copy(update={"subtitles": _write_beside(ctx, song, texts)})


def _cut(ctx: StreamContext, song: FoundSong) -> Path:
    """Return the clip as `split` made it, with nothing burnt in."""
    if not (cuts := existing_cut(song, ctx.stream.request, ctx.results / ".cuts")):
        raise WorkError("clip_missing", f"{song.clip} is missing. A retry cuts it again.")
    return cuts[0]


def _aligned(
    ctx: StreamContext, cut: Path, analysis: Analysis, watch: ProgressCallback
) -> alignment.Alignment | None:
    # Readings are left out, so that a corrected one does not move the times.
    lines = [line.model_dump(exclude={"sounds"}) for line in analysis.lines]
    path = _kept(ctx) / f"{cut.stem}.{digest(lines, analysis.language)}.json"
    if not path.exists():
        settings = ctx.lease.home.settings
        try:
            found = alignment.align(cut, analysis.lines, analysis.language, settings, watch)
        except alignment.LyricsNotHeard:
            found = None
        write_atomic(path, _StoredAlignment(found=found).model_dump_json().encode())
    return _StoredAlignment.model_validate_json(path.read_bytes()).found


def _write_beside(ctx: StreamContext, song: FoundSong, texts: Mapping[str, str]) -> dict[str, Path]:
    """Write the files that differ. The library copies only those again."""
    assert song.clip
    paths = {format: song.clip.with_suffix(f".{format}") for format in texts}
    for format, path in paths.items():
        if not path.exists() or path.read_bytes() != texts[format].encode():
            write_atomic(path, texts[format].encode())
    return paths


def _burnt(ctx: StreamContext, song: FoundSong, watch: ProgressCallback) -> FoundSong:
    """Put the picture with its subtitles in the clip's place. Sound alone stays as it is."""
    assert song.clip
    source = cut = _cut(ctx, song)
    name = None
    if song.subtitles and song.has_picture:
        script = song.subtitles["ass"]
        name = f"{cut.stem}.{digest(script.read_text(encoding='utf-8'))}.mp4"
        if not (source := _kept(ctx) / name).exists():
            disk.require_room(ctx.results, 2 * cut.stat().st_size)
            burning.burn(cut, script, source, watch)
    link_or_copy(source, song.clip)
    return song.model_copy(update={"burnt_file": name, "clip_ms": cutting.duration_ms(source)})


def _join(ctx: StreamContext, songs: Sequence[FoundSong]) -> None:
    clips = [song.clip for song in songs if song.clip]
    disk.require_room(ctx.results, sum(clip.stat().st_size for clip in clips))
    cutting.join(clips, ctx.results / "songs-only", part_of(ctx.watch, 1 - _JOINING_SHARE, 1))


def _delete_unused(ctx: StreamContext, songs: Sequence[FoundSong]) -> None:
    """Delete old burnt clips, and subtitles that lie beside no clip. Alignments are small."""
    used = {song.burnt_file for song in songs}
    for path in _kept(ctx).glob("*"):
        if path.is_dir():  # The scratch folder of a worker that was killed.
            shutil.rmtree(path, ignore_errors=True)
        elif path.suffix != ".json" and path.name not in used:
            path.unlink()
    written = {path for song in songs for path in song.subtitles.values()}
    for path in set((ctx.results / "clips").glob("[0-9][0-9]* *")) - written:
        if path.suffix in (".ass", ".srt", ".lrc"):
            path.unlink()


def _kept(ctx: StreamContext) -> Path:
    return ctx.results / ".subtitles"


def _shares(
    watch: ProgressCallback, since: float, until: float, count: int
) -> list[ProgressCallback]:
    whole = part_of(watch, since, until)
    return [part_of(whole, n / count, (n + 1) / count) for n in range(count)]


def _summary(songs: Sequence[FoundSong]) -> str:
    count = sum(bool(song.subtitles) for song in songs)
    burnt = sum(bool(song.burnt_file) for song in songs)
    notes = (f"Song {n}: {s.subtitles_note}" for n, s in enumerate(songs, 1) if s.subtitles_note)
    first = f"Clips with subtitles: {count} of {len(songs)}." + f" Burnt in: {burnt}." * bool(burnt)
    return " ".join([first, *notes])
