"""Reading the Makefile and the shell scripts behind a command, to know what it had left to do."""

import os
from dataclasses import dataclass
from pathlib import Path

from pipelines.agent_org.evidence import shell


@dataclass(frozen=True)
class Scripts:
    makefile: str = ""
    shell: tuple[str, ...] = ()


def scripts_behind(command: str, folder: Path) -> Scripts:
    makefiles = (_read(folder, name) for name in ("GNUmakefile", "makefile", "Makefile"))
    found = []
    for program, *arguments in shell.steps(command):
        if shell.is_shell(program):
            found += [_read(folder, word) for word in arguments if not word.startswith("-")][:1]
        elif (text := _read(folder, program)).partition("\n")[0].count("sh"):
            found.append(text)
    return Scripts(next(filter(None, makefiles), ""), tuple(found))


def _read(folder: Path, name: str) -> str:
    """Empty unless it is a plain file in the folder: a link could lead anywhere on the host."""
    try:
        path = Path(os.path.realpath(folder / name))
        if path.is_relative_to(folder.resolve()) and path.is_file():
            with path.open(errors="replace") as file:
                return file.read(100_000)
    except (OSError, ValueError):
        pass
    return ""
