"""Install Backline into this Python's environment, with the extras that a command needs.

`run` and `run.cmd` call this with the command's arguments. It needs only the standard library.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import zlib
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def extras_for(arguments: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    command = arguments[0] if arguments else None
    if command == "test":
        return ["test" if arguments[1:] else "test-core"]
    if command == "lint":
        return ["lint", "test"]
    words = [part for each in arguments for part in each.split("=", 1)]

    def given(flag: str) -> list[str]:
        return [value for name, value in pairwise(words) if name == flag]

    queues = given("--queue") or ["media"]
    needed = {
        # The inbox and the console of `up` accept recordings and export Anki decks.
        "anki": command == "up" or "anki" in given("--format"),
        "celery": command == "worker" or environment.get("BACKLINE_BROKER_URL"),
        "local": "local" in (*given("--model"), environment.get("BACKLINE_MODEL")),
        "streams": command in ("stream", "up")
        or "--align" in words
        or (command == "worker" and "media" in queues),
    }
    return [extra for extra, is_needed in needed.items() if is_needed]


def install(*arguments: str) -> int:
    if uv := shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable]
        if sys.platform != "win32":  # It would start Python before `link_relatively`.
            command.append("--compile-bytecode")
    else:
        if not find_spec("pip"):  # uv makes environments without it.
            subprocess.run([sys.executable, "-m", "ensurepip"], stdout=subprocess.DEVNULL)
        command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check"]
    command += ["--quiet", *arguments]
    status = subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    if sys.platform == "win32":
        link_relatively(Path(sysconfig.get_path("purelib")))
    return status


def link_relatively(packages: Path) -> None:
    """Make the editable install name the checkout by a relative path, which is ASCII.

    The installer writes it in UTF-8, and Python 3.11 reads it in the locale's encoding.
    """
    for link in packages.glob("*backline.pth"):
        link.write_text(os.path.relpath(ROOT, packages), "ascii")


def main() -> int:
    extras = ",".join(extras_for(sys.argv[1:], os.environ))
    pins = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamps = [Path(sys.prefix, f".installed-{zlib.crc32(pins)}-{each}") for each in (extras, "")]
    if stamps[0].exists():
        return 0
    print(f"Installing Backline into {sys.prefix}. This happens once.", file=sys.stderr, flush=True)
    project = ("-e", f".[{extras}]" if extras else ".")
    # The tested versions may have no build for a newer Python; then any that fit will do.
    if status := install(*project, "-c", "constraints.txt") and install(*project):
        return status
    for stamp in stamps:
        stamp.touch()
    return 0


if __name__ == "__main__":
    sys.exit(main())
