"""What a person can ask of songs. The command line, the sensors and the jobs all come here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.song_analysis import assembly, exports, lifecycle
from pipelines.song_analysis.glossary import read_glossary, terms_in
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.states import SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.digest import digest
from resources.home import Home
from resources.languages import language_tag, users_language
from resources.limits import budgets
from resources.llm.providers import choose_model
from resources.lyric_files import SUFFIXES, read_bytes, read_file
from resources.lyric_files.lyrics import Lyrics
from resources.settings import Settings
from resources.store.frozen_workers import kill_frozen_workers
from resources.system.files import absolute, make_folder, safe_name
from resources.text import printable

jobs = analysis_jobs.c


@dataclass(frozen=True)
class Options:
    """How to analyse, already checked."""

    to: str
    model: str | None
    source_language: str | None = None
    encoding: str | None = None
    glossary: Mapping[str, str] = field(default_factory=dict)
    out: Path | None = None
    audio: Path | None = None

    @classmethod
    def of(
        cls,
        settings: Settings,
        *,
        to: str | None = None,
        model: str | None = None,
        source_language: str | None = None,
        encoding: str | None = None,
        glossary: Path | None = None,
        out: Path | None = None,
        audio: Path | None = None,
    ) -> Self:
        """Take the words that a person typed, and fill the rest in from the settings."""
        target = to or settings.to
        if audio:
            exports.check_audio(audio)
        return cls(
            to=language_tag(target) if target else users_language(),
            model=choose_model(settings, model),
            source_language=source_language and language_tag(source_language).split("-")[0],
            encoding=encoding,
            glossary=read_glossary(glossary) if glossary else {},
            out=out and absolute(out),
            audio=audio and absolute(audio),
        )


def is_lyric_file(relative: Path) -> bool:
    """Whether to take a file from a folder: not hidden ones, and not our own exports."""
    name = relative.name.lower()
    ours = name.endswith(tuple(format.suffix for format in exports.FORMATS.values()))
    hidden = any(part.startswith((".", "~$")) for part in relative.parts)
    return relative.suffix.lower() in SUFFIXES and not ours and not hidden


def has_no_model(tx: sa.Connection, job_ids: Sequence[str]) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(jobs.id.in_(job_ids), jobs.model.is_(None)))))


def submit_file(home: Home, path: Path, options: Options, *, retry: bool = True) -> Item:
    """`retry` says whether a song that exists already is taken up again."""
    lyrics = read_file(path, encoding=options.encoding, language=options.source_language)
    source = printable(str(path.resolve())) if path.is_file() else None
    return _submit(home, lyrics, printable(path.stem), source, options, retry)


def submit_dropped_file(home: Home, path: Path) -> Item:
    """A file that a sync tool merely touches must not restart a song that a person canceled."""
    return submit_file(home, path, Options.of(home.settings), retry=False)


def submit_text(
    home: Home, data: bytes, name: str, options: Options, *, title: str | None = None
) -> Item:
    lyrics = read_bytes(data, name, encoding=options.encoding, language=options.source_language)
    return _submit(
        home, lyrics, title or lyrics.title or lyrics.lines[0].text[:30], None, options, retry=True
    )


def export(
    home: Home,
    job_id: str,
    formats: Sequence[str] | None = None,
    out: Path | None = None,
    audio: Path | None = None,
) -> dict[str, str]:
    """Write files again from what is stored. Without `out`, they become the song's own."""
    if audio:
        exports.check_audio(audio)
    with home.store.read() as tx:
        order = SongRecord.load(tx, job_id)
        song = assembly.assemble(tx, order)
        files = tx.scalar(sa.select(jobs.files).where(jobs.id == job_id)) or {}
    where = {"out_dir": absolute(out) if out else order.out_dir, "audio": audio or order.audio}
    names = formats or [*dict.fromkeys([*exports.usual_formats(song), *files])]
    written = assembly.write_files(home, order.model_copy(update=where), song, names)
    if out is None:
        kept = {
            "files": files | written,
            "audio": _stored((audio and absolute(audio)) or order.audio),
        }
        with home.store.write() as tx:
            tx.execute(analysis_jobs.update().where(jobs.id == job_id), kept)
    return written


def _submit(
    home: Home, lyrics: Lyrics, name: str, source: str | None, options: Options, retry: bool
) -> Item:
    """Create the song, or take up the one that these very lyrics made before."""
    glossary = terms_in("\n".join(line.text for line in lyrics.lines), options.glossary)
    item = Item(SONGS, _song_id(lyrics, options, glossary))
    if options.out:
        make_folder(options.out)
    kill_frozen_workers(home.store, home.path)
    with home.store.write() as tx:
        budgets.require_price(tx, home.settings, options.model)
        stem = _free_stem(tx, item.id, f"{safe_name(name)}.{options.to}", source, options.out)
        where = {"out_dir": _stored(options.out), "file_stem": stem, "source": source}
        if options.audio:
            where["audio"] = _stored(options.audio)
        created = lifecycle.create(
            tx,
            item.id,
            title=lyrics.title or name,
            lyrics=lyrics.model_dump(mode="json", exclude_defaults=True),
            target_language=options.to,
            model=options.model,
            glossary=glossary,
            **where,
        )
        if created or not retry:
            return item
        if options.out or options.audio:
            tx.execute(analysis_jobs.update().where(jobs.id == item.id), where)
        finished = items.lock(tx, item).state == SongState.SUCCEEDED
    if not finished:
        items.retry(home, item, RetryRequest(Source.RESUBMISSION))
    elif not home.settings.candidate:  # Its folder holds the live release's files.
        export(home, item.id)
    return item


def _song_id(lyrics: Lyrics, options: Options, glossary: Mapping[str, str]) -> str:
    """The same song in another encoding, under another name or with other credits is one song."""
    lines = [
        [line.text, line.start_ms, line.end_ms, line.translation, line.romanization]
        + [(each.start, each.end, each.reading) for each in line.readings]
        for line in lyrics.lines
    ]
    return f"{SONGS.name}-{digest(lines, lyrics.language, options.to, options.model, glossary)}"


def _free_stem(
    tx: sa.Connection, job_id: str, stem: str, source: str | None, out: Path | None
) -> str:
    """A new version of a file replaces its exports. Another file with its name must not."""
    others = sa.exists().where(
        jobs.file_stem == stem,
        jobs.out_dir == _stored(out),
        jobs.id != job_id,
        jobs.source.is_distinct_from(source) if source else sa.true(),
    )
    return f"{stem}.{job_id[-6:]}" if out and tx.scalar(sa.select(others)) else stem


def _stored(path: Path | None) -> str | None:
    return str(path) if path else None
