"""Find the interpreters and compilers on a PATH, and the smallest set of folders they need."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from resources.system.managed_process import environment_without_secrets

_RUNTIMES = ("python3", "python", "node", "go", "cargo", "java", "ruby", "bun", "deno", "conda")
# Settings and credentials lie beside these, as ~/.cargo/credentials.toml and pip.conf do.
_PARTS = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "conda-meta"),
    *("ssl/cacert.pem", "ssl/cert.pem", "Cellar", "opt"),
)
_MORE_PARTS = {
    "go": ("src", "pkg", "go.env", "VERSION"),
    "cargo": ("registry",),
    "java": ("conf", "release", "jmods"),
}


class Toolchains:
    """Collects the paths to mount, and the symlinks that lead to them."""

    def __init__(self) -> None:
        self.shown: set[Path] = set()
        self.links: dict[Path, Path] = {}
        self._seen: set[Path] = set()

    def show(self, path: Path) -> None:
        if os.path.exists(path):  # noqa: PTH110 (Path.exists raises where it may not look)
            self.shown.add(self.follow(path))

    def add_folder(self, folder: Path) -> None:
        """Add a folder of programs, unless it holds personal scripts, such as ~/bin."""
        folder = self.follow(folder)
        prefix = folder.parent
        runtimes = [name for name in _RUNTIMES if os.access(folder / name, os.X_OK)]
        if folder.name != "bin" or folder in self._seen:
            return
        self._seen.add(folder)
        if runtimes and not _is_personal(prefix):
            more = [part for name in runtimes for part in _MORE_PARTS.get(name, ())]
            for part in (*_PARTS, *more):
                self.show(prefix / part)
            with suppress(OSError):
                settings = (prefix / "pyvenv.cfg").read_text(errors="replace")
                if base := re.search(r"(?m)^home *= *(/.*)$", settings):
                    self.add_folder(Path(base[1].strip()))
        for name in runtimes:
            self.add_program(folder / name)

    def add_program(self, program: Path) -> None:
        """Add a program, its toolchain, and the interpreter in its shebang."""
        if program in self._seen:
            return
        self._seen.add(program)
        self.add_folder(program.parent)
        if not shutil.which(program):
            return
        self.show(program)
        self.add_folder(program.resolve().parent)
        with suppress(OSError), program.open("rb") as file:
            if interpreter := re.match(rb"#! *(/\S+)", file.readline(4096)):
                self.add_program(Path(os.fsdecode(interpreter[1])))

    def follow(self, path: Path, hops: int = 40) -> Path:
        """Resolve a path, noting each link on the way."""
        real = Path("/")
        for part in path.parts[1:]:
            real = real.parent if part == ".." else real / part
            if hops and os.path.islink(real):  # noqa: PTH114
                self.links[real] = real.readlink()
                real = self.follow(real.parent / real.readlink(), hops - 1)
        return real


def behind_shims(folder: Path, root: Path) -> list[Path]:
    """Resolve a shim folder of pyenv or the like for `root`. Return other folders unchanged."""
    manager = folder.parent.name.lstrip(".")
    if folder.name != "shims" or manager not in ("pyenv", "rbenv", "nodenv"):
        return [folder]
    program = shutil.which(manager) or folder.parent / "bin" / manager
    with suppress(OSError, subprocess.SubprocessError):
        chosen = subprocess.check_output(
            [program, "prefix"],
            cwd=root,
            env=environment_without_secrets(),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=30,
        )
        return [Path(prefix, "bin") for prefix in os.fsdecode(chosen).strip().split(":")]
    return []


def _is_personal(prefix: Path) -> bool:
    home = Path.home().resolve()
    return home.is_relative_to(prefix) or prefix.name == ".local" or (prefix / ".git").exists()
