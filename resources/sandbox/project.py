"""Record the tools of the shell that submitted a task, and build a command's environment."""

import base64
import getpass
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import platformdirs
from pydantic import Field

from resources.frozen import Frozen
from resources.sandbox.mounts import untracked
from resources.sandbox.process import SYSTEM
from resources.system.managed_process import environment_without_secrets

_USUAL_PROGRAMS = ("git", "pytest", "uv", "poetry", "pnpm", "yarn", "ruff", "rg")
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_PASSED = (*_ACTIVE, "JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN", "TZ")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_FOR_DOWNLOADS = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|PIP_((EXTRA_)?INDEX_URL|TRUSTED_HOST|NO_INDEX)"
    r"|UV_((EXTRA_)?INDEX_URL|(DEFAULT_)?INDEX|NATIVE_TLS)|NPM_CONFIG_REGISTRY|GO(PROXY|SUMDB)",
    re.IGNORECASE,
)
# A user name, a query, or a part of the path that is long enough to be a token.
_CREDENTIAL = re.compile(r"[@?]|/[\w=-]{20,}(/|$)")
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
_FIXED = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # Otherwise the last output of a test that hangs is lost.
    "PYTHONFAULTHANDLER": "1",  # Prints the stack of a test that hangs.
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
}
# Otherwise these tools try to download or rebuild what is already installed.
OFFLINE = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
    "pnpm_config_verify_deps_before_run": "false",
}
# They name the user's own folders, where a set-up command must not install.
_OWN_FOLDERS = ("VIRTUAL_ENV", "CONDA_PREFIX", "CARGO_HOME", "GOMODCACHE", "COREPACK_HOME")


class Project(Frozen):
    """A repository and its tools, stored so that a daemon with another PATH runs the same ones."""

    root: Path
    git_dir: Path
    environments: tuple[Path, ...] = ()  # Relative to the root.
    path: tuple[Path, ...] = (Path("/usr/local/bin"), Path("/usr/bin"), Path("/bin"))
    shown: tuple[Path, ...] = ()
    links: dict[Path, Path] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    download_variables: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def here(cls, root: Path, git_dir: Path, commands: Sequence[str] = ()) -> Self:
        """Inspect the repository, this shell's environment, and the programs in `commands`."""
        tools = Toolchains()
        tools.follow(root.absolute())
        root, git_dir = root.resolve(), _common_git_dir(git_dir.resolve())
        environments = [entry for entry in untracked(root) if is_environment(root / entry)]
        variables = {name: os.environ[name] for name in _PASSED if os.environ.get(name)}
        if not variables.get("VIRTUAL_ENV") and (poetry := _poetry_environment(root)):
            variables["VIRTUAL_ENV"] = str(poetry)
        path = list(dict.fromkeys(_search_path(root, environments, variables)))
        for folder in (*path, *(root / entry / "bin" for entry in environments)):
            tools.add_folder(folder)
        for word in (*_USUAL_PROGRAMS, *_words(commands)):
            word = os.path.expanduser(word)  # noqa: PTH111 (it leaves an unknown user alone)
            if word.startswith("/"):
                tools.add_program(Path(word))
            elif "/" not in word and (found := shutil.which(word, path=_joined(path))):
                tools.add_program(Path(found))
        variables |= _libraries(tools, path)
        downloads = {
            name: value
            for name, value in os.environ.items()
            if _FOR_DOWNLOADS.fullmatch(name) and not _CREDENTIAL.search(value)
        }
        for name in _CERTIFICATES:
            if os.environ.get(name, "").startswith("/"):
                downloads[name] = os.environ[name]
                tools.show(Path(downloads[name]))
        shown = _outermost(tools.shown, root)
        return cls(
            root=root,
            git_dir=git_dir,
            environments=tuple(environments),
            path=tuple(path),
            shown=tuple(shown),
            links={at: to for at, to in tools.links.items() if not within(at, (*SYSTEM, root))},
            variables=variables,
            download_variables=downloads,
        )

    def command_variables(
        self, home: Path, first: Iterable[Path], imports: Iterable[Path]
    ) -> dict[str, str]:
        """Build the environment anew, so that no secret is inherited. `first` leads PATH."""
        path = dict.fromkeys([*first, *self.path, home / ".local/bin"])
        found = {**_FIXED, **self.variables, "HOME": str(home), "PATH": _joined(path)}
        with suppress(KeyError, OSError):
            found["USER"] = getpass.getuser()
        if joined := _joined(dict.fromkeys(imports)):
            found["PYTHONPATH"] = joined
        return found

    def for_set_up(self) -> Self:
        kept = {name: value for name, value in self.variables.items() if name not in _OWN_FOLDERS}
        return self.model_copy(update={"variables": kept | self.download_variables})

    def after_set_up(self, home: Path, environments: Iterable[Path]) -> Self:
        """Drop the user's variables for tools that the set-up installed its own copy of."""
        replaced = {
            "CARGO_HOME": (home / ".cargo").exists(),
            "GOMODCACHE": (home / "go").exists(),
            "COREPACK_HOME": (home / ".cache/node/corepack").exists(),
            "VIRTUAL_ENV": any(each.name != "node_modules" for each in environments),
        }
        kept = {name: value for name, value in self.variables.items() if not replaced.get(name)}
        return self.model_copy(update={"variables": kept})

    def source_folders(self, folder: Path) -> Iterator[Path]:
        """Yield the worktree folders that must shadow an editable install of the repository."""
        for programs in self.path:
            for listing in programs.parent.glob("lib/python*/site-packages/*.pth"):
                for line in listing.read_text(errors="replace").splitlines():
                    if Path(line).is_relative_to(self.root):
                        yield folder / Path(line).relative_to(self.root)
        if (folder / "src").is_dir() and not (folder / "src/__init__.py").exists():
            yield folder / "src"
        yield folder


def is_environment(folder: Path) -> bool:
    signs = (folder / "pyvenv.cfg", folder / "conda-meta")
    named = folder.name == "node_modules" and folder.is_dir()
    return named or any(os.access(sign, os.R_OK) for sign in signs)


def program_folders(environments: Iterable[Path]) -> list[Path]:
    """Return the `bin` folders of the top-level environments, `.venv` first."""
    top = [each for each in environments if len(each.parts) == 1]
    top.sort(key=lambda each: (each.name not in (".venv", "venv"), each.name))
    return [each / (".bin" if each.name == "node_modules" else "bin") for each in top]


def within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _common_git_dir(git_dir: Path) -> Path:
    """Return the shared git folder, since the user's checkout may be a linked worktree."""
    pointer = git_dir / "commondir"
    return (git_dir / pointer.read_text().strip()).resolve() if pointer.is_file() else git_dir


def _poetry_environment(root: Path) -> Path | None:
    """Find the environment that Poetry keeps outside the project, named by a hash of its path.

    Asking Poetry would run the repository's plugins outside the sandbox.
    """
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry")
    folder = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
    name = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(root)).digest()).decode()[:8]
    return max(folder.glob(f"*-{name}-py*"), key=lambda each: each.stat().st_mtime, default=None)


def _search_path(
    root: Path, environments: Sequence[Path], variables: Mapping[str, str]
) -> Iterator[Path]:
    active = [Path(variables[name]) for name in _ACTIVE if name in variables]
    yield from (prefix / "bin" for prefix in active if prefix.is_relative_to(root))
    yield from (root / folder for folder in program_folders(environments))
    if virtual := variables.get("VIRTUAL_ENV"):
        yield Path(virtual, "bin").absolute()
    for folder in os.get_exec_path():
        if folder.startswith("/"):
            yield from behind_shims(Path(folder), root)
    yield from (prefix.absolute() / "bin" for prefix in active)
    yield from (Path("/usr/bin"), Path("/bin"))


def _words(commands: Sequence[str]) -> Iterator[str]:
    for command in commands:
        words = shlex.shlex(command, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        try:
            yield from words
        except ValueError:  # An open quote. The shell will say so.
            yield from command.split()


def _libraries(tools: "Toolchains", path: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Yield variables for the library folders that tools would look for under the real HOME."""
    for name, usual, program, parts in (
        ("RUSTUP_HOME", ".rustup", "rustup", ("toolchains", "settings.toml")),
        ("CARGO_HOME", ".cargo", "cargo", ("registry",)),
        ("GOMODCACHE", "go/pkg/mod", "go", ("*",)),
        ("COREPACK_HOME", ".cache/node/corepack", "node", ("*",)),
        ("PYTHONUSERBASE", ".local", "python3", ("lib/python*",)),
    ):
        folder = Path(os.environ.get(name) or Path.home() / usual).absolute()
        if shutil.which(program, path=_joined(path)):
            for found in (found for part in parts for found in folder.glob(part)):
                tools.show(found)
                yield name, str(folder)


def _outermost(paths: Iterable[Path], root: Path) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        holds_too_much = root.is_relative_to(path) or Path.home().resolve().is_relative_to(path)
        if not holds_too_much and not within(path, (*SYSTEM, root, *kept)):
            kept.append(path)
    return kept


def _joined(paths: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, paths))


class Toolchains:
    """Collects the fewest paths that the programs on a PATH need, and the symlinks to them."""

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
        if package := re.match(r".*/node_modules/(@[^/]+/)?[^/]+(?=/)", str(program.resolve())):
            self.show(Path(package[0]))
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
