"""Running a command's items: show progress, print the result, and exit with its code."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from pipelines.core import views
from pipelines.core.cli import application, printing
from pipelines.core.foreground import Foreground
from pipelines.core.kind import Item, find
from pipelines.core.views import Status
from resources.errors import Refused
from resources.home import Home, open_home
from resources.runtime.run_server import request_dispatch
from resources.system.interrupts import catching_interrupts
from resources.text import printable

CANCELED = 130
# With several items, the first of these that applies is the command's exit code.
_EXIT_ORDER = (CANCELED, 1, Refused.exit_code, 3, 0)
_PLAIN_LINE_SECONDS = 2
_TITLE_WIDTH = 40
_MOST_OPENED = 10


def open_item(typed: str, kind: str | None = None, *, by_title: bool = False) -> tuple[Home, Item]:
    """Open the home and find the item whose id was typed. `kind` refuses any other kind."""
    home = open_home()
    with home.store.read() as tx:
        item = find(tx, application().kinds(), typed, by_title=by_title)
    if kind not in (None, item.kind.name):
        raise Refused(f"This command is for a {kind}, and {item.id} is a {item.kind.name}.")
    return home, item


def run_item(home: Home, submit: Callable[[], Item], *, detach: bool, as_json: bool) -> NoReturn:
    """Run the item that `submit` queues, print it, and exit."""
    with catching_interrupts() as interrupted:
        _run(home, [submit()], interrupted, detach=detach, as_json=as_json)


def open_items(typed: Sequence[str]) -> tuple[Home, list[Item]]:
    """Open the home and find each item once. One unknown id refuses them all."""
    home = open_home()
    with home.store.read() as tx:
        return home, list(dict.fromkeys(find(tx, application().kinds(), each) for each in typed))


def apply_to_each(items: Sequence[Item], do: Callable[[Item], None]) -> list[Item]:
    """Return the items for which `do` was not refused. Print the refusals."""
    accepted = []
    for item in items:
        try:
            do(item)
        except Refused as error:
            click.echo(f"backline: {error}", err=True)
        else:
            accepted.append(item)
    return accepted


def run_items(
    home: Home, items: Sequence[Item], queue: Callable[[Item], None], *, detach: bool, as_json: bool
) -> NoReturn:
    """Queue and run known items, print them, and exit. A refusal does not stop the others."""
    with catching_interrupts() as interrupted:
        queued = apply_to_each(items, queue)
        refused = len(queued) < len(items)
        _run(home, queued, interrupted, detach=detach, as_json=as_json, refused=refused)


def run_linked(home: Home, item: Item) -> None:
    """Run the items that a change to this one has made due, and say how each ends."""
    if linked := application().linked_items(home, [item]):
        with catching_interrupts() as interrupted, _ProgressDisplay(home) as display:
            Foreground(application(), home, linked, interrupted).run_until_done(display.show)
        with home.store.read() as tx:
            for status in (views.status(tx, each) for each in linked):
                outcome = "is up to date." if status.is_finished else f"is {status.state}."
                line = f"{status.title} ({status.item.id}) uses it, and {outcome}"
                click.echo(printable(f"{line} {status.message or ''}".rstrip()), err=True)


def run_files(
    home: Home,
    paths: Sequence[Path],
    submit: Callable[[Path], Item],
    *,
    detach: bool,
    as_json: bool,
    extra: printing.ExtraFields | None = None,
    opens: bool = False,
) -> NoReturn:
    """Submit each file and run the items. A refused file does not stop the others."""
    items: dict[Item, Path] = {}
    refusals: set[str] = set()
    with catching_interrupts() as interrupted:
        for path in paths:
            if interrupted.is_set():
                break
            try:
                item = submit(path)
            except Refused as error:
                if str(error) not in refusals:  # A wrong option is the same error for every file.
                    click.echo(f"backline: {error}", err=True)
                refusals.add(str(error))
                continue
            if (first := items.setdefault(item, path)) != path:
                click.echo(printable(f"{path} is the same {item.kind.name} as {first}."), err=True)
        _run(
            home,
            list(items),
            interrupted,
            detach=detach,
            as_json=as_json,
            refused=bool(refusals),
            extra=extra,
            opens=opens,
        )


def _run(
    home: Home,
    items: Sequence[Item],
    interrupted: threading.Event,
    *,
    detach: bool,
    as_json: bool,
    refused: bool = False,
    opens: bool = False,
    extra: printing.ExtraFields | None = None,
) -> NoReturn:
    if detach:
        request_dispatch(home)
    elif items:
        with _ProgressDisplay(home) as display:
            Foreground(application(), home, items, interrupted).run_until_done(display.show)
    statuses = printing.items(home, items, as_json=as_json, extra=extra, as_outcome=True)
    if opens and not interrupted.is_set():
        for status in statuses[:_MOST_OPENED]:
            printing.open_page(status.files)
    codes = {0, *(status.exit_code for status in statuses if not detach)}
    if refused:
        codes.add(Refused.exit_code)
    if len(statuses) < len(items):  # One was deleted meanwhile.
        codes.add(CANCELED)
    if interrupted.is_set() and (not statuses or any(status.is_active for status in statuses)):
        codes.add(CANCELED)
    raise click.exceptions.Exit(next(code for code in _EXIT_ORDER if code in codes))


class _ProgressDisplay:
    """Progress on standard error: a bar in a terminal, an occasional line anywhere else."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[text]}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            auto_refresh=False,
        )
        self._row = self._bar.add_task("", total=1, text="")
        self._printed: set[str] = set()
        self._next_line_at = 0.0

    def __enter__(self) -> "_ProgressDisplay":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def show(self, statuses: Sequence[Status]) -> None:
        active = [status for status in statuses if status.is_active]
        for status in active:
            if status.hold and status.hold.until:
                self._print_once(f"{status.title}: {status.message}")
        if not active:
            return
        with self._home.store.read() as tx:
            progress = active[0].item.kind.lifecycle.progress(
                tx, [each.item.id for each in statuses]
            )
        if len(statuses) == 1:
            label = f"{active[0].title[:_TITLE_WIDTH]} ({active[0].item.id}) {active[0].state}"
        else:
            label = f"{len(statuses) - len(active)} of {len(statuses)} finished"
        text = f"{progress.step} {progress.text}".lstrip() if progress else ""
        if self._console.is_terminal:
            share = progress.share if progress else 0
            self._bar.update(self._row, description=label, completed=share, text=text)
            self._bar.refresh()
        elif time.monotonic() >= self._next_line_at:
            printed = self._print_once(f"{label}: {text}" if progress else label)
            self._next_line_at = time.monotonic() + (
                _PLAIN_LINE_SECONDS if printed and progress else 0
            )

    def _print_once(self, text: str) -> bool:
        new = text not in self._printed
        if new:
            self._printed.add(text)
            self._console.print(text)
        return new
