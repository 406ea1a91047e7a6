"""Submit a song: read its lyrics, derive its id, and create or retry it."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.song_analysis import commands, exports, lifecycle
from pipelines.song_analysis.glossary import terms_in
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.records import Guidance
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.states import SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.digest import digest
from resources.errors import blaming_setting
from resources.home import Home
from resources.languages import language_tag, users_language
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.lyric_files import SUFFIXES, read_bytes, read_file
from resources.lyric_files.lyrics import Lyrics
from resources.store.leases import kill_frozen_workers
from resources.system.files import make_folder, safe_name
from resources.text import printable

jobs = analysis_jobs.c


def is_lyric_file(relative: Path) -> bool:
    """Whether to take a file from a folder: not hidden ones, and not our own exports."""
    name = relative.name.lower()
    ours = name.endswith(tuple(format.suffix for format in exports.FORMATS.values()))
    hidden = any(part.startswith((".", "~$")) for part in relative.parts)
    return relative.suffix.lower() in SUFFIXES and not ours and not hidden


def submit(home: Home, request: SongRequest) -> Item:
    return submit_file(home, request.path, request)


def submit_file(home: Home, path: Path, request: SongRequest, *, retry: bool = True) -> Item:
    """Submit a file with the request's options. `retry` also retries a song that exists."""
    lyrics = read_file(path, encoding=request.encoding, language=request.source_language)
    source = printable(str(path.resolve())) if path.is_file() else None
    return _submit(home, lyrics, printable(path.stem), source, request, retry)


def submit_dropped_file(home: Home, path: Path) -> Item:
    """Submit an inbox file. Never retry, because a sync tool may touch a canceled song's file."""
    return submit_file(home, path, SongRequest(path=path), retry=False)


def submit_text(
    home: Home, data: bytes, name: str, request: SongRequest, *, title: str | None = None
) -> Item:
    """Submit lyrics that were piped, pasted or uploaded. Messages call them `name`."""
    lyrics = read_bytes(data, name, encoding=request.encoding, language=request.source_language)
    title = title or lyrics.title or lyrics.lines[0].text[:30]
    return _submit(home, lyrics, title, None, request, retry=True)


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
            lyrics=lyrics.model_dump(mode="json", exclude_defaults=True),
            target_language=to,
            model=model,
            glossary=glossary,
            **where,
            **audio,
        )
        if created or not retry:
            return item
        if changes := {**(where if request.out else {}), **audio}:
            tx.execute(analysis_jobs.update().where(jobs.id == item.id), changes)
        finished = items.lock(tx, item).state == SongState.SUCCEEDED
    if not finished:
        items.retry(home, item, RetryRequest(Source.RESUBMISSION))
    elif not home.settings.candidate:  # Its folder holds the live release's files.
        commands.export(home, item.id)
    return item


def _song_id(lyrics: Lyrics, to: str, model: str | None, *options: Mapping[str, str]) -> str:
    """Derive the id from the lines, so that encoding, file name and credits do not change it."""
    lines = [
        [line.text, line.start_ms, line.end_ms, line.translation, line.romanization]
        + [(each.start, each.end, each.reading) for each in line.readings]
        for line in lyrics.lines
    ]
    return f"{SONGS.name}-{digest(lines, lyrics.language, to, model, *options)}"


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
