"""Submit a song: read its lyrics, derive its id, and create or retry it."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core import search
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.song_analysis import commands, exports, lifecycle, rereading
from pipelines.song_analysis.assembly import LYRICS_NOT_HEARD
from pipelines.song_analysis.glossary import Glossary
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.records import AlignPlan, Guidance, SongRecord
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.states import SongState, SongStepState
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources import alignment, clock
from resources.digest import digest
from resources.errors import Refused, WorkError
from resources.home import Home
from resources.languages import default_target
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.lyric_files import read_bytes, read_file, tracks
from resources.lyric_files.lyrics import Lyrics
from resources.media.identity import content_id
from resources.media.snippets import sound_as_mp3
from resources.system.files import absolute, make_folder, safe_name, write_or_explain
from resources.text import printable
from resources.translation import ENGLISH, N_, _, using_language

jobs = analysis_jobs.c
# Just over what the aligner takes, so that it still refuses a longer recording.
_LONGEST_COPY_S = alignment.MAX_MINUTES * 60 + 5


def submit(home: Home, request: SongRequest) -> Item:
    return submit_file(home, request.path, request)


def submit_file(home: Home, path: Path, request: SongRequest, *, retry: bool = True) -> Item:
    """Submit a lyric file or a track. `retry` also retries a song that exists."""
    options = {"encoding": request.encoding, "language": request.source_language}
    if tracks.is_audio(path):
        lyrics, file = tracks.read_track(path, **options)
        track: Path | None = path
    else:
        lyrics, file = read_file(path, **options), path
        beside = tracks.files_beside(path) if request.align else []
        track = next(filter(tracks.is_audio, beside), None)
    source = printable(str(file.resolve())) if file.is_file() else None
    return _submit(home, lyrics, printable(path.stem), source, request, retry, track)


def submit_dropped_file(home: Home, path: Path) -> Item:
    """Submit an inbox file. Never retry, because a sync tool may touch a canceled song's file.

    A track and its lyric file are one song, whichever arrives first.
    """
    if tracks.has_lyrics_format(path):
        for track in filter(tracks.is_audio, tracks.files_beside(path)):
            with suppress(Refused):  # The lyric file alone may still do.
                return submit_file(home, track, SongRequest(path=track), retry=False)
    return submit_file(home, path, SongRequest(path=path), retry=False)


def submit_upload(home: Home, data: bytes, name: Path, request: SongRequest) -> Item:
    """Submit an uploaded lyric file or track. A track is kept in the home, for the player."""
    if not tracks.is_audio(name):
        return submit_text(home, data, name.name, request, title=name.stem)
    lyrics = tracks.read_tagged(io.BytesIO(data), name.name, language=request.source_language)
    return _submit(home, lyrics, name.stem, None, request, True, keep_upload(home, data, name))


def keep_upload(home: Home, data: bytes, name: Path) -> Path:
    """Save an uploaded recording in the home, under a name that its content decides."""
    suffix = name.suffix.lower() if tracks.is_audio(name) else ""
    kept = home.path / "uploads" / f"{hashlib.sha256(data).hexdigest()[:32]}{suffix}"
    write_or_explain(kept, data)
    return kept


def submit_text(
    home: Home, data: bytes, name: str, request: SongRequest, *, title: str | None = None
) -> Item:
    """Submit lyrics that were piped, pasted or uploaded. Messages call them `name`."""
    lyrics = read_bytes(data, name, encoding=request.encoding, language=request.source_language)
    title = title or lyrics.title or lyrics.lines[0].text[:30]
    return _submit(home, lyrics, title, None, request, retry=True)


def submit_if_new(home: Home, lyrics: Lyrics, file: Path, to: str, model: str | None) -> Item:
    """Queue the song that `backline song FILE` would make. One that exists is left as it is."""
    item, name = Item(SONGS, _song_id(lyrics, to, model, {})), lyrics.title or printable(file.stem)
    with home.store.write() as tx:
        lifecycle.create(
            tx,
            item.id,
            Guidance(),
            title=name,
            lyrics=_as_json(lyrics),
            target_language=to,
            model=model,
            glossary={},
            file_stem=f"{safe_name(name)}.{to}",
            source=printable(str(file.resolve())),
        )
    return item


def submit_with_model(home: Home, item: Item) -> Item:
    """Submit the lyrics of a song that had no model again, now that there is one."""
    if choose_model(home.settings, None) is None:
        raise Refused(_("There is still no model. Set a provider first."))
    with home.store.read() as tx:
        record, aligned = SongRecord.load(tx, item.id), lifecycle.aligned_to(tx, item.id)
    audio = record.playable_audio()
    request = SongRequest.model_construct(
        path=Path("-"),
        title=record.title,
        to=record.target_language,
        audio=audio,
        align=bool(aligned and audio),
    )
    lyrics, terms = record.lyrics, record.glossary
    return _submit(home, lyrics, record.title, record.source, request, retry=True, terms=terms)


def set_recording(home: Home, item: Item, recording: Path | None, *, align: bool) -> None:
    """Give a song a recording, or time its lines from one. With neither, drop a failed timing."""
    if recording and align:
        recording = _playable_form(home, recording)
    elif recording:
        exports.audio_url(recording)  # Refuses what the study sheet could not play.
    with home.store.write() as tx:
        stored = SongRecord.load(tx, item.id).playable_audio()
        if recording:
            _update(tx, item, audio=str(recording), updated_at=clock.now())
        elif align and not stored:
            raise Refused(_("Choose the song's recording first."))
        _plan_alignment(tx, home, item, align, recording, stored)
        finished = lifecycle.is_complete(tx, items.lock(tx, item))
        step = lifecycle.align_step(tx, item.id)
    # A recording that is only to be played does not start a canceled or failed song again.
    if finished or (step and step.state == SongStepState.QUEUED):
        _bring_up_to_date(home, item, finished)


def warnings_of(home: Home, item: Item) -> tuple[str, ...]:
    with home.store.read() as tx:
        return SongRecord.load(tx, item.id).lyrics.warnings


def _with_player(lyrics: Lyrics, request: SongRequest, track: Path) -> tuple[Lyrics, SongRequest]:
    """Attach a track to the study sheet, or warn if the sheet cannot play it."""
    try:
        with using_language(ENGLISH):  # The refusal is stored.
            exports.audio_url(track)
    except Refused as refusal:
        warning = N_("The study sheet has no player. {cause}").format(cause=refusal)
        return _warned(lyrics, warning), request
    return lyrics, request.model_copy(update={"audio": absolute(track)})


def _playable_form(home: Home, recording: Path) -> Path:
    """Return a recording to align to, or an MP3 copy in the home if the sheet cannot hold it."""
    with suppress(Refused):
        exports.audio_url(recording)
        return recording
    with _refusing_work_errors():
        copy = home.path / "uploads" / f"{alignment.check_media(recording)[:32]}.mp3"
        if not copy.is_file():
            write_or_explain(copy, sound_as_mp3(recording, _LONGEST_COPY_S))
    return copy


@contextmanager
def _refusing_work_errors() -> Iterator[None]:
    try:
        yield
    except WorkError as error:
        raise Refused(str(error)) from None


def _warned(lyrics: Lyrics, warning: str) -> Lyrics:
    return lyrics.model_copy(update={"warnings": (*lyrics.warnings, printable(warning))})


def _submit(
    home: Home,
    lyrics: Lyrics,
    name: str,
    source: str | None,
    request: SongRequest,
    retry: bool,
    track: Path | None = None,
    terms: Mapping[str, str] | None = None,
) -> Item:
    """Create the song, or retry the one that the same lyrics made before.

    `track` is the recording that the lyrics came with, which `request.audio` overrides.
    `terms` stand in for those of the request's glossary.
    """
    recording, name = request.audio or (track and absolute(track)), request.title or name
    if recording and request.align:
        recording = _playable_form(home, recording)
        request = request.model_copy(update={"audio": recording})
    elif request.audio:
        exports.audio_url(request.audio)  # Refuses what the study sheet could not play.
    elif track:
        lyrics, request = _with_player(lyrics, request, track)
    to = request.to or default_target(home.settings.to)
    model = choose_model(home.settings, request.model)
    whole_glossary = Glossary(terms) if terms else request.terms
    glossary = whole_glossary.entries_in("\n".join(line.text for line in lyrics.lines))
    # Without a model there is nobody to guide, so the song stays the same one.
    guidance = Guidance(level=request.level, instructions=request.instructions)
    guidance = guidance if model else Guidance()
    item = Item(SONGS, _song_id(lyrics, to, model, glossary, *guidance.for_digest()))
    if request.out:
        make_folder(request.out)
    with home.store.write() as tx:
        budgets.require_price(tx, home.settings, model)
        stem = _free_stem(tx, item.id, f"{safe_name(name)}.{to}", source, request.out)
        where = {"out_dir": _stored(request.out), "file_stem": stem, "source": source}
        audio = {"audio": str(request.audio)} if request.audio else {}
        created = lifecycle.create(
            tx,
            item.id,
            guidance,
            title=request.title or lyrics.title or name,
            lyrics=_as_json(lyrics),
            target_language=to,
            model=model,
            glossary=glossary,
            **where,
            **audio,
        )
        record = SongRecord.load(tx, item.id)
        if retry:
            _plan_alignment(tx, home, item, request.align, recording, record.audio)
        finished = lifecycle.is_complete(tx, items.lock(tx, item))
        if created:
            if notice := rereading.notice(tx, record):
                _update(tx, item, lyrics=_as_json(_warned(lyrics, notice)))
            return item
        if not retry and (record.audio or not audio):
            return item
        completed = _as_json(_completed(record.lyrics, lyrics))
        title = request.title or record.title
        _update(tx, item, lyrics=completed, title=title, **(where if request.out else {}), **audio)
    if model is None and not home.settings.candidate:
        commands.look_up_again(home, item.id)
    if finished or retry:
        _bring_up_to_date(home, item, finished)
    return item


def _bring_up_to_date(home: Home, item: Item, is_finished: bool) -> None:
    if not is_finished:
        items.retry(home, item, RetryRequest(Source.RESUBMISSION))
    elif not home.settings.candidate:  # Its folder holds the live release's files.
        commands.export(home, item.id)


def _plan_alignment(
    tx: sa.Connection,
    home: Home,
    item: Item,
    is_asked_for: bool,
    given: Path | None,
    stored: Path | None,
) -> None:
    """Queue an alignment, unless the song has it already.

    If none is asked for, an earlier one follows a new recording, or is dropped if it failed.
    """
    step = lifecycle.align_step(tx, item.id)
    old = AlignPlan.model_validate(step.plan) if step and step.plan else None
    if is_asked_for:
        plan = _align_plan(given or stored, home.settings.align_model)
    elif step is None or old is None:
        return
    elif step.state == SongStepState.FAILED:
        plan = None
        if step.reason == LYRICS_NOT_HEARD and not given:  # Its cards would play another song.
            _update(tx, item, audio=None)
    elif given and (given, content_id(given)) != (old.audio, old.content):
        plan = _align_plan(_playable_form(home, given), old.model)
        _update(tx, item, audio=str(plan.audio))
    else:
        return
    if step and old and plan and (old.content, old.model) == (plan.content, plan.model):
        moved = {"plan": plan.model_dump(mode="json")}
        tx.execute(analysis_tasks.update().filter_by(id=step.id), moved)
        return
    items.end_dead_lease(tx, item)
    if (state := items.lock(tx, item).state) in (SongState.FINALIZING, SongState.CANCELING):
        raise Refused(
            _("{id} is {state}. Wait for it to end, then add it again.", id=item.id, state=state)
        )
    lifecycle.queue_alignment(tx, item.id, plan)


def _align_plan(audio: Path | None, model: str) -> AlignPlan:
    """Refuse a recording that cannot be aligned to, before anything is paid for."""
    if audio is None:
        raise Refused(_("--align needs the song's recording. Give it with --audio FILE."))
    with _refusing_work_errors():
        return AlignPlan(audio=audio, content=alignment.check_media(audio), model=model)


def _completed(stored: Lyrics, read: Lyrics) -> Lyrics:
    """Add what the same lines now come with: word times, an artist, a newer reader's warnings."""
    has_word_times = any(line.word_times for line in read.lines)
    is_newer = read.reader_version > stored.reader_version
    return stored.model_copy(
        update={
            "lines": read.lines if has_word_times else stored.lines,
            "artist": stored.artist or read.artist,
            "warnings": read.warnings if is_newer else stored.warnings,
            "reader_version": read.reader_version,
        }
    )


def _update(tx: sa.Connection, item: Item, **values: object) -> None:
    tx.execute(analysis_jobs.update().where(jobs.id == item.id), values)
    search.forget(tx, analysis_jobs, item.id)


def _as_json(lyrics: Lyrics) -> dict[str, object]:
    return lyrics.model_dump(mode="json", exclude_defaults=True)


def _song_id(lyrics: Lyrics, to: str, model: str | None, *options: Mapping[str, str]) -> str:
    """Derive the id from the lines, so that encoding, file name and credits do not change it."""
    return f"{SONGS.name}-{digest(*rereading.identity(lyrics), to, model, *options)}"


def _free_stem(
    tx: sa.Connection, job_id: str, stem: str, source: str | None, out: Path | None
) -> str:
    """Name the exports, with a suffix if another source file has taken the name in `out`."""
    others = sa.exists().where(
        jobs.file_stem == stem,
        jobs.out_dir == _stored(out),
        jobs.id != job_id,
        jobs.source.is_distinct_from(source) if source else sa.true(),
    )
    return f"{stem}.{job_id[-6:]}" if out and tx.scalar(sa.select(others)) else stem


def _stored(path: Path | None) -> str | None:
    return str(path) if path else None
