"""What the command line, the console, the inbox and the jobs can do with songs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.song_analysis import assembly, commands, exports, lifecycle
from pipelines.song_analysis.glossary import terms_in
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.lifecycle import lines_of, tasks
from pipelines.song_analysis.readings.lookup import with_reading
from pipelines.song_analysis.records import Correction, LinePlan, ReadingFix, SongRecord
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import ACTIVE, SONG_STEP, SongState, SongStepState
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.digest import digest
from resources.errors import Refused, blaming_setting
from resources.home import Home
from resources.languages import language_tag, users_language
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.lyric_files import SUFFIXES, read_bytes, read_file
from resources.lyric_files.lyrics import Lyrics
from resources.store.leases import kill_frozen_workers
from resources.store.machines import move_where
from resources.store.tables import Row
from resources.system.files import absolute, make_folder, safe_name, write_or_explain
from resources.text import printable

if TYPE_CHECKING:
    import pandas as pd

jobs = analysis_jobs.c
_LONGEST_TEXT = 2000


def is_lyric_file(relative: Path) -> bool:
    """Whether to take a file from a folder: not hidden ones, and not our own exports."""
    name = relative.name.lower()
    ours = name.endswith(tuple(format.suffix for format in exports.FORMATS.values()))
    hidden = any(part.startswith((".", "~$")) for part in relative.parts)
    return relative.suffix.lower() in SUFFIXES and not ours and not hidden


def has_no_model(tx: sa.Connection, job_ids: Sequence[str]) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(jobs.id.in_(job_ids), jobs.model.is_(None)))))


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


def export(
    home: Home,
    job_id: str,
    formats: Sequence[str] | None = None,
    out: Path | None = None,
    audio: Path | None = None,
) -> dict[str, str]:
    """Write files again from what is stored. Without `out`, they become the song's own."""
    if audio:
        exports.audio_url(audio)  # Refuses what the study sheet could not play.
    with home.store.read() as tx:
        record = SongRecord.load(tx, job_id)
        song = assembly.assemble(tx, record)
        files = tx.scalar(sa.select(jobs.files).where(jobs.id == job_id)) or {}
    where = {"out_dir": absolute(out) if out else record.out_dir, "audio": audio or record.audio}
    names = formats or [*dict.fromkeys([*exports.usual_formats(song), *files])]
    written = assembly.write_files(home, record.model_copy(update=where), song, names)
    if out is None:
        audio = absolute(audio) if audio else record.audio
        kept = {"files": files | written, "audio": _stored(audio)}
        with home.store.write() as tx:
            tx.execute(analysis_jobs.update().where(jobs.id == job_id), kept)
    return written


def _submit(
    home: Home, lyrics: Lyrics, name: str, source: str | None, request: SongRequest, retry: bool
) -> Item:
    """Create the song, or retry the one that the same lyrics made before."""
    target = request.to or home.settings.to
    with nullcontext() if request.to else blaming_setting("BACKLINE_TO"):
        to = language_tag(target) if target else users_language()
    model = choose_model(home.settings, request.model)
    glossary = terms_in("\n".join(line.text for line in lyrics.lines), request.terms)
    item = Item(SONGS, _song_id(lyrics, to, model, glossary))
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
        export(home, item.id)
    return item


def _song_id(lyrics: Lyrics, to: str, model: str | None, glossary: Mapping[str, str]) -> str:
    """Derive the id from the lines, so that encoding, file name and credits do not change it."""
    lines = [
        [line.text, line.start_ms, line.end_ms, line.translation, line.romanization]
        + [(each.start, each.end, each.reading) for each in line.readings]
        for line in lyrics.lines
    ]
    return f"{SONGS.name}-{digest(lines, lyrics.language, to, model, glossary)}"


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


def correct(
    home: Home,
    item: Item,
    number: int,
    *,
    translation: str | None = None,
    reading: str | None = None,
    word: str | None = None,
    clear: bool = False,
) -> None:
    """Correct a line wherever it is sung, and write the song's files again."""
    if word is not None and reading is None:
        raise Refused("--word says which word --reading is for, so give both.")
    if not clear and translation is None and reading is None:
        raise Refused("Give --translation, --reading or --clear.")
    with home.store.write() as tx:
        items.lock(tx, item)
        step = _line_step(tx, item, number)
        old = Correction() if clear else Correction.model_validate(step.correction or {})
        fixes = old.readings
        if reading is not None:
            fix = ReadingFix(reading=_typed(reading, "reading"), word=word)
            song = assembly.assemble(tx, SongRecord.load(tx, item.id))
            with_reading(song.lines[number - 1].words, song.language, fix.reading, word)
            # A reading of the whole line replaces all before it, and a word's replaces its own.
            fixes = (*(each for each in fixes if word not in (None, each.word)), fix)
        text = old.translation if translation is None else _typed(translation, "translation")
        new = Correction(translation=text, readings=fixes).model_dump(mode="json")
        tx.execute(analysis_tasks.update().where(tasks.id == step.id), {"correction": new})
    commands.export(home, item.id)


def redo(home: Home, item: Item, number: int, hint: str | None = None) -> Item:
    """Queue one line again. Its old answer stays until a new one is saved."""
    with home.store.write() as tx:
        if (state := items.lock(tx, item).state) in ACTIVE:
            raise Refused(f"{item.id} is {state}. Wait for it to end, or cancel it first.")
        if SongRecord.load(tx, item.id).model is None:
            raise Refused(f"{item.id} was made without a model, so there is none to ask again.")
        step = _line_step(tx, item, number)
        plan = {**step.plan, "hint": _typed(hint, "hint") if hint else None}
        tx.execute(analysis_tasks.update().where(tasks.id == step.id), {"plan": plan})
        done, queued = SongStepState.SUCCEEDED, SongStepState.QUEUED
        move_where(tx, SONG_STEP, tasks.id == step.id, done, queued, attempts=0)
        items.retry_in(tx, item, RetryRequest())
    return item


def _line_step(tx: sa.Connection, item: Item, number: int) -> Row:
    count = len(SongRecord.load(tx, item.id).lyrics.lines)
    if not 1 <= number <= count:
        raise Refused(f"{item.id} has lines 1 to {count}, and no line {number}.")
    for step in tx.execute(analysis_tasks.select().where(lines_of(item.id))).all():
        if number in LinePlan.model_validate(step.plan).numbers:
            return step
    raise Refused(f"{item.id} has not been started. Run `backline retry {item.id}` first.")


def _typed(text: str, what: str) -> str:
    cleaned = printable(" ".join(text.split()))
    if not cleaned:
        raise Refused(f"The {what} is empty. To drop a correction, use --clear.")
    if len(cleaned) > _LONGEST_TEXT:
        raise Refused(f"The {what} is over the limit of {_LONGEST_TEXT:,} characters.")
    return cleaned


@dataclass(frozen=True)
class Vocabulary:
    words: "pd.DataFrame"
    songs: int
    path: Path


def write_vocabulary(home: Home, folder: Path | None = None) -> Vocabulary:
    from pipelines.song_analysis.exports.vocabulary import across, to_csv

    credits_by_song = []

    def songs(tx: sa.Connection) -> Iterator[Song]:
        for song in _newest_versions(tx):
            credits_by_song.append(song.credits)
            yield song

    with home.store.read() as tx:
        words = across(songs(tx))
    path = (folder or home.results) / "vocabulary.csv"
    write_or_explain(path, to_csv(words, credits=sorted(set().union(*credits_by_song))))
    return Vocabulary(words, len(credits_by_song), path)


def _newest_versions(tx: sa.Connection) -> Iterator[Song]:
    """Yield the newest version of each song, preferring one that a model analysed."""
    finished = sa.select(jobs.id).where(jobs.state.in_((SongState.SUCCEEDED, SongState.PARTIAL)))
    seen: set[str] = set()
    for job_id in tx.scalars(finished.order_by(jobs.model.is_(None), jobs.created_at.desc())).all():
        record = SongRecord.load(tx, job_id)
        names = {digest([line.text for line in record.lyrics.lines]), record.source or job_id}
        if seen.isdisjoint(names):
            yield assembly.assemble(tx, record)
        seen |= names
