"""The forms of one line: correct it, undo one correction, or ask the model again."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from starlette.requests import Request

from pipelines.core.web.messages import refusing_with_labels
from pipelines.core.web.pages import Form, home_of, item_of
from pipelines.song_analysis import assembly, commands
from pipelines.song_analysis.exports.text import exact_clock
from pipelines.song_analysis.item_requests import CorrectRequest, RedoRequest
from pipelines.song_analysis.lifecycle import lines_of, tasks
from pipelines.song_analysis.records import Correction, SongRecord
from pipelines.song_analysis.result import CorrectedPart, Line, Song
from resources.digest import digest
from resources.errors import Refused
from resources.translation import N_, _

PER_PAGE = 100
_FIELDS = ("translation", "reading", "split", "word", "meaning", "note", "start", "end")
_UNDO_LABELS = {
    "translation": N_("Undo my translation"),
    "reading": N_("Undo my reading of the line"),
    "note": N_("Undo my note"),
    "split": N_("Undo my word split"),
    "time": N_("Undo my time"),
}
_WORD_UNDO_LABELS = {
    "reading": N_("Undo my reading of {word}"),
    "meaning": N_("Undo my meaning of {word}"),
}


@dataclass(frozen=True)
class LineCorrection:
    """One correction of a line, which can be undone by itself."""

    part: CorrectedPart
    text: str
    word: str | None = None

    @property
    def version(self) -> str:
        return digest(self.part, self.word, self.text)

    @property
    def undo_label(self) -> str:
        if self.word is None:
            return _(_UNDO_LABELS[self.part])
        return _(_WORD_UNDO_LABELS[self.part], word=self.word)

    def is_replaced_by(self, request: CorrectRequest) -> bool:
        if request.undo:
            return (request.undo, request.word) == (self.part, self.word)
        if self.part == "time":
            return request.changes_time
        is_about_it = self.word is None or request.word in (None, self.word)
        return is_about_it and getattr(request, self.part) is not None


def corrections_by_line(tx: sa.Connection, song: Song) -> dict[int, list[LineCorrection]]:
    stored = {
        number: Correction.model_validate(step.correction)
        for step in tx.execute(sa.select(tasks.plan, tasks.correction).where(lines_of(song.id)))
        if step.correction
        for number in step.plan["numbers"]
    }
    return {
        line.number: list(_listed(line, stored.get(line.number, Correction())))
        for line in song.lines
    }


def _listed(line: Line, stored: Correction) -> Iterator[LineCorrection]:
    if stored.translation:
        yield LineCorrection("translation", stored.translation)
    yield from (LineCorrection("reading", each.reading, each.word) for each in stored.readings)
    yield from (LineCorrection("meaning", each.meaning, each.word) for each in stored.meanings)
    if stored.notes is not None:
        yield LineCorrection("note", " ".join(note.text for note in stored.notes))
    if stored.split:
        yield LineCorrection("split", "/".join(w.surface for w in stored.split if w.is_lexical))
    if "time" in line.corrected:
        times = (exact_clock(ms) for ms in (line.start_ms, line.end_ms) if ms is not None)
        yield LineCorrection("time", " - ".join(times) or _("not sung"))


def correct(request: Request, form: Form) -> str:
    home, item, number = home_of(request), item_of(request, "song"), request.path_params["line"]
    with refusing_with_labels(CorrectRequest):
        wanted = CorrectRequest.parse({"id": item.id, "line": number, **_changes(form)})
        commands.correct(home, wanted, lambda tx: _require_seen(tx, wanted, form))
    return _line_address(item.id, number)


def _changes(form: Form) -> dict[str, object]:
    """Return what the person changed. The form comes filled in, with each value also as `old_`."""
    if form.flag("undo"):
        return {"undo": form.text("undo"), "word": form.text("word")}
    if pressed := {name: True for name in ("clear", "unsung") if form.flag(name)}:
        return dict(pressed)
    typed = {name: form.text(name) for name in _FIELDS if name in form.data}
    changed = {name: text for name, text in typed.items() if text != form.text(f"old_{name}")}
    if not changed:
        raise Refused(_("Change the translation, or another field, first."))
    if None in changed.values():
        raise Refused(_("A field cannot be emptied. To take a correction back, use its Undo."))
    return dict(changed)


def _require_seen(tx: sa.Connection, request: CorrectRequest, form: Form) -> None:
    """Refuse to replace a correction that the page did not show, such as another tab's."""
    if "seen" not in form.data:
        return
    song = assembly.assemble(tx, SongRecord.load(tx, request.id))
    seen = (form.text("seen") or "").split()
    for each in corrections_by_line(tx, song)[request.line]:
        if each.version not in seen and each.is_replaced_by(request):
            raise Refused(
                _(
                    "Meanwhile this was corrected on another page, to “{text}”. "
                    "Nothing was saved. To replace that, press the button again.",
                    text=each.text,
                )
            )


def redo(request: Request, form: Form) -> str:
    item, number = item_of(request, "song"), request.path_params["line"]
    commands.redo(home_of(request), RedoRequest(id=item.id, line=number, hint=form.text("hint")))
    return _line_address(item.id, number)


def _line_address(song_id: str, number: int) -> str:
    return f"/items/{song_id}?page={(number - 1) // PER_PAGE + 1}#line-{number}"
