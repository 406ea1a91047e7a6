"""Correcting one line of a song, or asking the model about it again."""

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest
from pipelines.song_analysis import assembly, commands, readings
from pipelines.song_analysis.lifecycle import lines_of, tasks
from pipelines.song_analysis.records import Correction, LinePlan, ReadingFix, SongRecord
from pipelines.song_analysis.states import ACTIVE, SONG_STEP, SongStepState
from pipelines.song_analysis.tables import analysis_tasks
from resources.errors import Refused
from resources.home import Home
from resources.store.machines import move_where
from resources.store.tables import Row
from resources.text import printable

_LONGEST = 2000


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
            readings.with_reading(song.lines[number - 1].words, song.language, fix.reading, word)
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
        move_where(
            tx,
            SONG_STEP,
            tasks.id == step.id,
            SongStepState.SUCCEEDED,
            SongStepState.QUEUED,
            attempts=0,
        )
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
    if len(cleaned) > _LONGEST:
        raise Refused(f"The {what} is over the limit of {_LONGEST:,} characters.")
    return cleaned
