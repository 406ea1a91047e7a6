"""Submit a song: read its lyrics, derive its id, and create or retry it."""

import hashlib
import io
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.song_analysis import commands, exports, lifecycle, rereading
from pipelines.song_analysis.glossary import terms_in
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.records import Guidance, SongRecord
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.states import SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.digest import digest
from resources.errors import Refused, blaming_setting
from resources.home import Home
from resources.languages import language_tag, users_language
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.lyric_files import read_bytes, read_file, tracks
from resources.lyric_files.lyrics import Lyrics
from resources.store.leases import kill_frozen_workers
from resources.system.files import absolute, make_folder, safe_name, write_or_explain
from resources.text import printable

jobs = analysis_jobs.c


def submit(home: Home, request: SongRequest) -> Item:
    return submit_file(home, request.path, request)


def submit_file(home: Home, path: Path, request: SongRequest, *, retry: bool = True) -> Item:
    """Submit a lyric file or a track. `retry` also retries a song that exists."""
    options = {"encoding": request.encoding, "language": request.source_language}
    if tracks.is_audio(path):
        lyrics, file = tracks.read_track(path, **options)
        lyrics, request = _with_player(lyrics, request, path)
    else:
        lyrics, file = read_file(path, **options), path
    source = printable(str(file.resolve())) if file.is_file() else None
    return _submit(home, lyrics, printable(path.stem), source, request, retry)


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
    kept = home.path / "uploads" / f"{hashlib.sha256(data).hexdigest()[:32]}{name.suffix.lower()}"
    write_or_explain(kept, data)
    lyrics, request = _with_player(lyrics, request, kept)
    return _submit(home, lyrics, name.stem, None, request, retry=True)


def submit_text(
    home: Home, data: bytes, name: str, request: SongRequest, *, title: str | None = None
) -> Item:
    """Submit lyrics that were piped, pasted or uploaded. Messages call them `name`."""
    lyrics = read_bytes(data, name, encoding=request.encoding, language=request.source_language)
    title = title or lyrics.title or lyrics.lines[0].text[:30]
    return _submit(home, lyrics, title, None, request, retry=True)


def warnings_of(home: Home, item: Item) -> tuple[str, ...]:
    with home.store.read() as tx:
        return SongRecord.load(tx, item.id).lyrics.warnings


def _with_player(lyrics: Lyrics, request: SongRequest, track: Path) -> tuple[Lyrics, SongRequest]:
    """Attach a track to the study sheet, or warn if the sheet cannot play it."""
    if request.audio:
        return lyrics, request
    try:
        exports.audio_url(track)
    except Refused as refusal:
        return _warned(lyrics, f"The study sheet has no player. {refusal}"), request
    return lyrics, request.model_copy(update={"audio": absolute(track)})


def _warned(lyrics: Lyrics, warning: str) -> Lyrics:
    return lyrics.model_copy(update={"warnings": (*lyrics.warnings, printable(warning))})


def _submit(
    home: Home, lyrics: Lyrics, name: str, source: str | None, request: SongRequest, retry: bool
) -> Item:
    """Create the song, or retry the one that the same lyrics made before."""
    target = request.to or home.settings.to
    with nullcontext() if request.to else blaming_setting("BACKLINE_TO"):
        to = language_tag(target) if target else users_language()
    model = choose_model(home.settings, request.model)
    glossary = terms_in("\n".join(line.text for line in lyrics.lines), request.terms)
    # Without a model there is nobody to guide, so the song stays the same one.
    guidance = Guidance(level=request.level, instructions=request.instructions)
    guidance = guidance if model else Guidance()
    item = Item(SONGS, _song_id(lyrics, to, model, glossary, *guidance.for_digest()))
    if request.out:
        make_folder(request.out)
    kill_frozen_workers(home.store, home.path)
    with home.store.write() as tx:
        budgets.require_price(tx, home.settings, model)
        stem = _free_stem(tx, item.id, f"{safe_name(name)}.{to}", source, request.out)
        where = {"out_dir": _stored(request.out), "file_stem": stem, "source": source}
        audio = {"audio": str(request.audio)} if request.audio else {}
        created = lifecycle.create(
            tx,
            item.id,
            guidance,
            title=lyrics.title or name,
            lyrics=_as_json(lyrics),
            target_language=to,
            model=model,
            glossary=glossary,
            **where,
            **audio,
        )
        finished = items.lock(tx, item).state == SongState.SUCCEEDED
        record = SongRecord.load(tx, item.id)
        if created:
            if notice := rereading.notice(tx, record):
                _update(tx, item, lyrics=_as_json(_warned(lyrics, notice)))
            return item
        if not retry and (record.audio or not audio):
            return item
        completed = _as_json(_completed(record.lyrics, lyrics))
        _update(tx, item, lyrics=completed, **(where if request.out else {}), **audio)
    if model is None and not home.settings.candidate:
        commands.look_up_again(home, item.id)
    if not finished:
        if retry:
            items.retry(home, item, RetryRequest(Source.RESUBMISSION))
    elif not home.settings.candidate:  # Its folder holds the live release's files.
        commands.export(home, item.id)
    return item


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
