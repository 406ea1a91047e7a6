"""The `backline` command. Each command imports what it needs itself, so `--help` is instant."""

import errno
import gc
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from backline import registry
from backline.cli import items, operations
from backline.supervisor import cli as supervisor
from pipelines.core.cli import Application
from resources.errors import BacklineError
from resources.system.platform import expand_wildcards, use_utf8_output

if TYPE_CHECKING:
    import dagster as dg

    from resources.home import Home

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


class _Backline(click.Group):
    def __init__(self, groups: Mapping[str, Sequence[click.Command]], **options: Any) -> None:
        super().__init__(
            "backline", [each for group in groups.values() for each in group], **options
        )
        self._groups = groups

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by group, each with its whole first sentence."""
        width = max(map(len, self.commands))
        for heading, commands in self._groups.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{c.name:<{width}}", c.get_short_help_str(sys.maxsize)) for c in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BacklineError as error:
            click.echo(f"backline: {error}", err=True)
            ctx.exit(error.exit_code)
        except OSError as error:
            if error.errno not in _DISK_ERRORS:
                raise
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"backline: {place}{error.strerror}.", err=True)
            ctx.exit(BacklineError.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)


def build_cli() -> click.Group:
    """Build the root command, with the commands of every package in the registry."""
    groups: dict[str, list[click.Command]] = {}
    for module in (*registry.modules("cli"), supervisor, items, operations):
        groups.setdefault(getattr(module, "HEADING", "Other work"), []).extend(module.COMMANDS)
    application = Application(
        registry.kinds,
        registry.modules,
        _definitions,
        registry.open_instance,
        _notify,
        registry.linked_items,
    )
    group = _Backline(
        groups,
        context_settings={
            "help_option_names": ["-h", "--help"],
            "max_content_width": 100,
            "obj": application,
        },
        help="Long, costly work that is never lost and never paid for twice.",
        epilog="Exit codes: 0 done, 1 failed, 2 refused, 3 partial or waiting, 130 canceled.",
    )
    return click.version_option(package_name="backline")(group)


def _definitions() -> "dg.Definitions":
    from backline.definitions import defs

    return defs


def _notify(home: "Home", seconds: float) -> None:
    from pipelines.upkeep.notifying import notify

    notify(home, registry.kinds(), seconds)


cli = build_cli()


def main() -> None:
    use_utf8_output()
    # Imports make a million objects that live for ever. Scanning them is a quarter of a short run.
    gc.set_threshold(100_000, 20, 20)
    try:
        build_cli()(expand_wildcards(sys.argv[1:]), prog_name="backline")
    finally:
        gc.freeze()
